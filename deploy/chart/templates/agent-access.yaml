{{- if or .Values.agent.enabled (include "tailgate.choosesGpu" .) }}
{{- /*
A pod can use only the pull secrets of its own namespace, and the agent's does not exist before the install. So those
of the release's namespace are copied. `helm template` reads no cluster, and copies none.
*/}}
{{- range .Values.imagePullSecrets }}
{{- $original := lookup "v1" "Secret" $.Release.Namespace .name }}
{{- $existing := lookup "v1" "Secret" $.Values.agent.namespace .name }}
{{- /* One that an administrator made there stays theirs. */}}
{{- if and $original (or (not $existing) (dig "metadata" "annotations" "tailgate.dev/copied-from" "" $existing)) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .name | quote }}
  namespace: {{ $.Values.agent.namespace | quote }}
  labels:
    {{- include "tailgate.labels" $ | nindent 4 }}
  annotations:
    tailgate.dev/copied-from: {{ $.Release.Namespace | quote }}
type: {{ $original.type | quote }}
data: {{ toJson $original.data }}
{{- end }}
{{- end }}
{{- with .Values.agent.securityContextConstraints }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tailgate-agent-scc
  namespace: {{ $.Values.agent.namespace | quote }}
  labels:
    {{- include "tailgate.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [{{ quote . }}], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tailgate-agent-scc
  namespace: {{ $.Values.agent.namespace | quote }}
  labels:
    {{- include "tailgate.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tailgate-agent-scc}
subjects:
  - {kind: ServiceAccount, name: tailgate-agent, namespace: {{ $.Values.agent.namespace | quote }}}
{{- end }}
{{- end }}
