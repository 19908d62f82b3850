{{- /*
The server adds what the chart leaves out: the caBundle, match conditions of its own, and the rules of an entry that is
not in force yet. It changes no field that the chart sets, so an upgrade or a GitOps sync finds nothing to put back.
*/ -}}
{{- define "tailgate.webhook" -}}
admissionReviewVersions: [v1]
clientConfig:
  {{- if .root.Values.webhook.url }}
  url: {{ printf "%s%s" (trimSuffix "/" .root.Values.webhook.url) .path | quote }}
  {{- else }}
  service: {name: tailgate, namespace: {{ .root.Release.Namespace | quote }}, port: 443, path: {{ .path }}}
  {{- end }}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ prepend .root.Values.exempt.namespaces .root.Release.Namespace | uniq | toJson }}
{{- end }}

{{- /* A limit of the stock plugin or of HAMi, or KAI's annotation. KAI's reservation pods are no tenants. */}}
{{- define "tailgate.gpuTest" -}}
((object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
  c.?resources.?limits.orValue({}).exists(r,
    (r in ['nvidia.com/gpu', 'nvidia.com/gpu.shared', 'nvidia.com/gpumem', 'nvidia.com/gpumem-percentage',
      'nvidia.com/gpucores'] || r.startsWith('nvidia.com/mig-'))
    && c.resources.limits[r] != '0'))
  && !(request.namespace in ['kai-resource-reservation', 'runai-reservation']
    && has(object.spec.nodeName) && 'runai-gpu-group' in object.metadata.?labels.orValue({})))
|| [object, oldObject].exists(pod, pod != null
  && ['gpu-fraction', 'gpu-memory'].exists(key, key in pod.metadata.?annotations.orValue({}))
  && (pod.spec.?schedulerName.orValue('default-scheduler') != 'default-scheduler'
    || ['kai.scheduler/queue', 'runai-gpu-group'].exists(key, key in pod.metadata.?labels.orValue({}))))
{{- end }}

{{- /* A condition cannot see a claim's driver. So pods that have only claims get entries that fail open. */}}
{{- define "tailgate.pods" -}}
{{- if eq . "claims" -}}
name: tailgate.dev/has-only-claims
expression: >-
  (size(object.spec.?resourceClaims.orValue([])) > 0
    || object.spec.?containers.orValue([]).exists(c,
      c.?resources.?limits.orValue({}).exists(r, r.startsWith('deviceclass.resource.kubernetes.io/')))) && !(
  {{- include "tailgate.gpuTest" . | nindent 2 }})
{{- else -}}
name: tailgate.dev/asks-for-a-gpu
expression: >-
  {{- include "tailgate.gpuTest" . | nindent 2 }}
{{- end }}
{{- end }}

{{- $audit := eq .Values.mode "Audit" }}
{{- $create := ternary "Ignore" .Values.failurePolicy.create $audit }}
{{- $binding := ternary "Ignore" .Values.failurePolicy.binding $audit }}

{{- /*
A first install fails open, in case the API server cannot reach the replicas. So an entry that fails closed starts with
no rules, and a stand-in that fails open is called in its place. Once the server has been reached, it copies the
stand-in's rules. They state their scope, or a later upgrade would conflict with that copy.
*/}}
{{- $isReached := not .Values.failurePolicy.ignoreUntilReached }}
{{- range (lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" "tailgate").webhooks }}
{{- if and (eq .failurePolicy "Fail") .rules (ne .name "waiting.tailgate.dev") }}{{ $isReached = true }}{{ end }}
{{- end }}
{{- $hasStandIn := and (not $isReached) (eq $create "Fail") }}

{{- $timeout := .Values.webhook.timeoutSeconds }}
{{- $ofPods := list (dict "name" "%s" "pods" "limits" "policy" $create "hasRules" (not $hasStandIn) "timeout" $timeout) }}
{{- if $hasStandIn }}
{{- $ofPods = append $ofPods (dict "name" "first.%s" "pods" "limits" "policy" "Ignore" "hasRules" true "timeout" $timeout) }}
{{- end }}
{{- if include "tailgate.dra" . }}
{{- $ofPods = append $ofPods (dict "name" "%s-claims" "pods" "claims" "policy" "Ignore" "hasRules" true "timeout" .Values.webhook.bindingTimeoutSeconds) }}
{{- end }}

{{- /* The server divides the bindings among these, by their node and by the pods that wait. */}}
{{- $ofBindings := list (dict "name" "binding" "policy" "Ignore" "hasRules" true) }}
{{- if eq $binding "Fail" }}
{{- $ofBindings = append $ofBindings (dict "name" "gpu-binding" "policy" "Fail" "hasRules" $isReached) }}
{{- end }}
{{- if ne $binding "Ignore" }}
{{- $ofBindings = append $ofBindings (dict "name" "waiting" "policy" "Fail" "hasRules" false) }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: tailgate
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
  annotations:
    # AKS would otherwise edit the namespace selectors, and the next upgrade would conflict with that.
    admissions.enforcer/disabled: "true"
webhooks:
  {{- range $ofPods }}
  - name: {{ printf .name "steer" }}.tailgate.dev
    {{- include "tailgate.webhook" (dict "root" $ "path" "/mutate") | nindent 4 }}
    {{- if .hasRules }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: "*"}
    {{- end }}
    matchConditions:
      - {{ include "tailgate.pods" .pods | indent 8 | trim }}
    reinvocationPolicy: IfNeeded
    sideEffects: None
    failurePolicy: {{ .policy }}
    timeoutSeconds: {{ .timeout }}
  {{- end }}
  {{- if include "tailgate.dra" . }}
  # An exempt pod's claim takes a share too, so this entry leaves out no namespace.
  - name: allocate.tailgate.dev
    {{- omit (include "tailgate.webhook" (dict "root" . "path" "/allocate") | fromYaml) "namespaceSelector" | toYaml | nindent 4 }}
    rules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [resourceclaims/status], scope: "*"}
    matchConditions:
      - name: tailgate.dev/gets-a-gpu
        expression: >-
          !oldObject.?status.?allocation.hasValue()
          && object.?status.?allocation.?devices.?results.orValue([]).exists(result, result.driver == 'gpu.nvidia.com')
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.bindingTimeoutSeconds }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: tailgate
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
  annotations:
    # By this, `tailgate pause` and the other commands find the install.
    tailgate.dev/namespace: {{ .Release.Namespace | quote }}
    admissions.enforcer/disabled: "true"
webhooks:
  {{- range $ofPods }}
  - name: {{ printf .name "pods" }}.tailgate.dev
    {{- include "tailgate.webhook" (dict "root" $ "path" "/validate") | nindent 4 }}
    {{- if .hasRules }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/status], scope: "*"}
    {{- end }}
    matchConditions:
      - {{ include "tailgate.pods" .pods | indent 8 | trim }}
      # HAMi and KAI label a pod while they bind it, and that is no edit.
      - name: tailgate.dev/is-new-or-edited
        expression: >-
          request.operation == 'CREATE'
          || [object, oldObject].exists(pod, pod.metadata.?labels.orValue({}).exists(key,
            key != 'hami.io/vgpu-node' && !key.startsWith('runai-gpu-group')
            && object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]))
          || (object.spec.containers + object.spec.?initContainers.orValue([])).map(container, container.image)
            != (oldObject.spec.containers + oldObject.spec.?initContainers.orValue([])).map(container, container.image)
          || ['gpu-fraction', 'gpu-memory'].exists(key,
            object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
          || ['class', 'rate', 'burst', 'gpu-memory', 'contexts'].exists(name,
            object.metadata.?annotations[?('tailgate.dev/' + name)].orValue('')
            != oldObject.metadata.?annotations[?('tailgate.dev/' + name)].orValue(''))
          || (request.userInfo.username != 'system:serviceaccount:{{ $.Release.Namespace }}:tailgate'
            && object.metadata.?annotations[?'tailgate.dev/gpu'].orValue('')
            != oldObject.metadata.?annotations[?'tailgate.dev/gpu'].orValue(''))
    sideEffects: NoneOnDryRun
    failurePolicy: {{ .policy }}
    timeoutSeconds: {{ .timeout }}
  {{- end }}
  {{- range $ofBindings }}
  - name: {{ .name }}.tailgate.dev
    {{- include "tailgate.webhook" (dict "root" $ "path" "/bind") | nindent 4 }}
    {{- if .hasRules }}
    rules:
      # The second resource is an older way to bind, which passes the first by.
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding, bindings], scope: "*"}
    {{- end }}
    sideEffects: NoneOnDryRun
    failurePolicy: {{ .policy }}
    timeoutSeconds: {{ $.Values.webhook.bindingTimeoutSeconds }}
  {{- end }}
  {{- if and (not $isReached) (has "Fail" (list $create $binding)) }}
  # Only the server's dry runs have this label. By them it sees that it is reached.
  - name: reach.tailgate.dev
    {{- include "tailgate.webhook" (dict "root" . "path" "/reach") | nindent 4 }}
    rules:
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [customresourcedefinitions], scope: "*"}
    objectSelector:
      matchLabels: {tailgate.dev/reach: "true"}
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.bindingTimeoutSeconds }}
  {{- end }}
