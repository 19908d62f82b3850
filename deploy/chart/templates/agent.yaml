{{- if or .Values.agent.enabled (include "tailgate.choosesGpu" .) }}
{{- $agent := .Values.agent }}
{{- $choosesGpu := include "tailgate.choosesGpu" . }}
{{- $libraryFolder := $agent.libraryFolder | default "/var/lib/tailgate" }}
{{- if eq $agent.namespace .Release.Namespace }}
{{- fail "agent.namespace must differ from the release's: the agent's namespace allows privileged pods" }}
{{- end }}
{{- $labels := include "tailgate.labels" . | fromYaml | toJson }}
{{- $selector := dict "app.kubernetes.io/name" "tailgate" "app.kubernetes.io/component" "agent" | toJson }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $agent.namespace | quote }}
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
    # For hostPID and the kubelet's socket.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/warn: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: tailgate-agent, namespace: {{ $agent.namespace | quote }}, labels: {{ $labels }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tailgate-agent, labels: {{ $labels }}}
rules:
  # The kubelet names pods and gives no UIDs.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  # The node owns its report.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [tailgate.dev], resources: [gpureports], verbs: [create, patch]}
  {{- if $agent.yield }}
  # A pod's role is in its node's ledger, which no tenant can write.
  - {apiGroups: [tailgate.dev], resources: [gpuledgers], verbs: [get, list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tailgate-agent, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tailgate-agent}
subjects:
  - {kind: ServiceAccount, name: tailgate-agent, namespace: {{ $agent.namespace | quote }}}
---
# RBAC cannot tie a name to the caller. A pod's token names its node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: tailgate-agent-own-node, labels: {{ $labels }}}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [tailgate.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [gpureports]}
  matchConditions:
    - name: is-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ $agent.namespace }}:tailgate-agent'
  validations:
    - expression: >-
        object.metadata.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
      message: an agent writes only the report of the node that it runs on
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: tailgate-agent-own-node, labels: {{ $labels }}}
spec: {policyName: tailgate-agent-own-node, validationActions: [Deny]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: tailgate-agent, namespace: {{ $agent.namespace | quote }}, labels: {{ $labels }}}
spec:
  selector:
    matchLabels: {{ $selector }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{ $selector }}
      {{- with $agent.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: tailgate-agent
      enableServiceLinks: false
      {{- if $choosesGpu }}
      # As the device plugin has: without the agent, the node has no GPUs to give.
      priorityClassName: system-node-critical
      {{- end }}
      # NVML names processes by their ids on the host.
      hostPID: true
      securityContext:
        # The kubelet's socket is root's.
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      tolerations: {{ toJson $agent.tolerations }}
      {{- with $agent.runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      {{- if $agent.nodeSelector }}
      nodeSelector: {{ toJson $agent.nodeSelector }}
      {{- else }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              {{- range list "nvidia.com/gpu.count" "nvidia.com/gpu.present" "cloud.google.com/gke-accelerator" "karpenter.k8s.aws/instance-gpu-name" "eks.amazonaws.com/instance-gpu-name" "karpenter.azure.com/sku-gpu-name" "kubernetes.azure.com/accelerator" "tailgate.dev/gpu-model" }}
              - matchExpressions: [{key: {{ . }}, operator: Exists}]
              {{- end }}
      {{- end }}
      containers:
        - name: agent
          image: {{ include "tailgate.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [agent{{ if $choosesGpu }}, --choose-gpu{{ end }}{{ if $agent.yield }}, --yield, --library-folder, {{ quote $libraryFolder }}{{ end }}]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: RUST_LOG, value: {{ .Values.logLevel | quote }}}
            - {name: TOKIO_WORKER_THREADS, value: "1"}
            {{- if $agent.driverRoot }}
            - {name: LD_LIBRARY_PATH, value: /driver/lib64}
            {{- else }}
            # NVIDIA's runtime then adds NVML, but not CUDA, and the agent takes no replica.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
            {{- end }}
          resources: {{ toJson $agent.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- if or $agent.driverRoot $agent.privileged }}
            # Without NVIDIA's runtime, nothing else opens the GPUs' device files to it.
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            {{- /* With these two it can remove what a tenant has left in its folder of pages. */}}
            capabilities: {drop: [ALL]{{ if $agent.yield }}, add: [DAC_OVERRIDE, FOWNER]{{ end }}}
            {{- end }}
          volumeMounts:
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            {{- if $choosesGpu }}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            {{- end }}
            {{- if $agent.yield }}
            - {name: library, mountPath: {{ quote $libraryFolder }}}
            - {name: pages, mountPath: /dev/shm/tailgate}
            {{- end }}
            {{- if $agent.driverRoot }}
            - {name: driver, mountPath: /driver, readOnly: true}
            {{- end }}
      volumes:
        # The folder, since the socket is made anew when the kubelet restarts.
        - {name: pod-resources, hostPath: {path: {{ printf "%s/pod-resources" $agent.kubeletRoot | quote }}, type: Directory}}
        {{- if $choosesGpu }}
        - {name: device-plugins, hostPath: {path: {{ $agent.devicePlugins | default "/var/lib/kubelet/device-plugins" | quote }}, type: Directory}}
        {{- end }}
        {{- if $agent.yield }}
        - {name: library, hostPath: {path: {{ quote $libraryFolder }}, type: DirectoryOrCreate}}
        - {name: pages, hostPath: {path: /dev/shm/tailgate, type: DirectoryOrCreate}}
        {{- end }}
        {{- with $agent.driverRoot }}
        - {name: driver, hostPath: {path: {{ . | quote }}, type: Directory}}
        {{- end }}
{{- end }}
