{{- /*
A server outside the cluster removes markers and gates when it sees its webhooks go. Helm deletes those last,
so it must leave that server its rights.
*/ -}}
{{- define "tailgate.kept" -}}
{{- if .Values.webhook.url }}
  annotations: {helm.sh/resource-policy: keep}
{{- end }}
{{- end }}

{{- define "tailgate.advisorRules" -}}
- {apiGroups: [""], resources: [nodes, pods, persistentvolumeclaims, persistentvolumes], verbs: [list]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [tailgate], verbs: [get]}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [tailgate], verbs: [get]}
- {apiGroups: [tailgate.dev], resources: [degradationbudgets, gpuprofiles, workloadprofiles, gpuledgers, gpureports], verbs: [list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
{{- if include "tailgate.dra" . }}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceslices, resourceclaims, resourceclaimtemplates], verbs: [list]}
{{- end }}
{{- end }}

{{- $user := printf "system:serviceaccount:%s:tailgate" .Release.Namespace -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tailgate.metadata" . | nindent 2 }}
  {{- include "tailgate.kept" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailgate
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
  {{- include "tailgate.kept" . }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  # A bound volume rules nodes out.
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  # Patches write verdicts, lift gates and nominate nodes. The admission policy below allows nothing else.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, patch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [tailgate.dev], resources: [degradationbudgets], verbs: [list, watch]}
  - {apiGroups: [tailgate.dev], resources: [degradationbudgets/status, gpuledgers/status], verbs: [patch]}
  - {apiGroups: [tailgate.dev], resources: [gpuledgers], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [tailgate.dev], resources: [gpureports], verbs: [list, watch]}
  # The server applies the shipped profiles, and upgrades its own CRDs.
  - {apiGroups: [tailgate.dev], resources: [gpuprofiles, workloadprofiles], verbs: [list, watch, create, patch]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      {{- range list "degradationbudgets" "gpuledgers" "gpuprofiles" "gpureports" "workloadprofiles" }}
      - {{ . }}.tailgate.dev
      {{- end }}
    verbs: [create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [tailgate]
    verbs: [get, list, watch, patch]
  # A pod under a disruption budget cannot borrow a GPU.
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  {{- if or .Values.preemption .Values.agent.yield (ne (.Values.rebalance | default "Never") "Never") }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}
  {{- if include "tailgate.dra" . }}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceslices, resourceclaimtemplates], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch]}
  # To free the claim of a refused pod, which from Kubernetes 1.36 takes both. A policy below allows nothing else.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tailgate.metadata" . | nindent 2 }}
  {{- include "tailgate.kept" . }}
rules:
  # Markers.
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, deletecollection]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [tailgate], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [tailgate], verbs: [get, update]}
  {{- if or .Values.tls.existingSecret .Values.tls.certManager.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ .Values.tls.existingSecret | default "tailgate-tls" | quote }}]
    verbs: [get, list, watch]
  {{- else }}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [tailgate-tls], verbs: [get, list, watch, update]}
  {{- end }}
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: tailgate
  {{- if eq . "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "tailgate.labels" $ | nindent 4 }}
  {{- include "tailgate.kept" $ }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: tailgate}
subjects:
  - {kind: ServiceAccount, name: tailgate, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
# Whoever may view a namespace may see its budgets, and whoever may edit it may write them.
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete" }}
{{- if ne $role "edit" }}
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailgate-{{ $role }}
  labels:
    {{- include "tailgate.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [tailgate.dev], resources: [degradationbudgets], verbs: [{{ $verbs }}]}
{{- end }}
---
# What `tailgate explain`, `top`, `advise` and `report` read. It shows every pod's spec, so it is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailgate-advisor
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
rules:
  {{- include "tailgate.advisorRules" . | nindent 2 }}
  # `advise pack` counts the Jobs that are queued, and with --at-peak the pods that autoscalers would add.
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
---
# What `tailgate profile KIND/NAME` takes, beside the role `edit` in the workload's namespace. Whoever writes ledgers,
# bindings or profiles can get past any budget, so it is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailgate-profiler
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
rules:
  {{- include "tailgate.advisorRules" . | nindent 2 }}
  - {apiGroups: [tailgate.dev], resources: [gpuledgers], verbs: [get, update]}
  - {apiGroups: [tailgate.dev], resources: [gpureports], verbs: [get]}
  - {apiGroups: [tailgate.dev], resources: [gpuprofiles, workloadprofiles], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [tailgate], verbs: [get]}
{{- if .Values.openProfiles }}
---
# Profiles name no pod. Ledgers and reports do, so they stay closed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailgate-profiles
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
rules:
  - {apiGroups: [tailgate.dev], resources: [gpuprofiles, workloadprofiles], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tailgate-profiles
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tailgate-profiles}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
---
# RBAC cannot grant a patch of annotations alone, and a patch of a workload is the power to run anything as anyone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tailgate-only-annotates
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
  {{- include "tailgate.kept" . }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments, replicasets, statefulsets, daemonsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [UPDATE], resources: [jobs, cronjobs]}
  matchConditions:
    - name: is-tailgate
      expression: request.userInfo.username == {{ $user | squote }}
  variables:
    - {name: isStatus, expression: "request.?subResource.orValue('') == 'status'"}
    - {name: new, expression: "variables.isStatus ? dyn(object.status) : dyn(object.spec)"}
    - {name: old, expression: "variables.isStatus ? dyn(oldObject.status) : dyn(oldObject.spec)"}
    - {name: free, expression: "variables.isStatus ? 'nominatedNodeName' : 'schedulingGates'"}
    - name: keepsTheRest
      expression: >-
        variables.old.all(field, field == variables.free || field in variables.new)
        && variables.new.all(field, field == variables.free
          || (field in variables.old && variables.new[field] == variables.old[field]))
  validations:
    - expression: variables.isStatus || variables.keepsTheRest
      message: tailgate changes nothing of a spec but a pod's scheduling gates
    # A write to the status can change the metadata too.
    - expression: >-
        !variables.isStatus || (variables.keepsTheRest
          && object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({})
          && object.metadata.?annotations.orValue({}) == oldObject.metadata.?annotations.orValue({})
          && object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]))
      message: tailgate changes nothing through a pod's status but its nominatedNodeName
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tailgate-only-annotates
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
  {{- include "tailgate.kept" . }}
spec: {policyName: tailgate-only-annotates, validationActions: [Deny]}
{{- if include "tailgate.dra" . }}
---
# Whoever may write a claim's status may give any device to any pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tailgate-only-frees-claims
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
  {{- include "tailgate.kept" . }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [resourceclaims/status]}
  matchConditions:
    - name: is-tailgate
      expression: request.userInfo.username == {{ $user | squote }}
  validations:
    - expression: >-
        !object.?status.?allocation.hasValue() && size(oldObject.?status.?reservedFor.orValue([])) <= 1
      message: tailgate only frees a claim, and none that several pods use
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tailgate-only-frees-claims
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
  {{- include "tailgate.kept" . }}
spec: {policyName: tailgate-only-frees-claims, validationActions: [Deny]}
{{- end }}
