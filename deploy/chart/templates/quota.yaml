{{- if .Values.criticalPodsQuota }}
{{- /* An agent that chooses GPUs is a critical pod too. */}}
{{- range ternary (list .Release.Namespace .Values.agent.namespace) (list .Release.Namespace) (not (empty (include "tailgate.choosesGpu" .))) }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: tailgate
  namespace: {{ . | quote }}
  labels:
    {{- include "tailgate.labels" $ | nindent 4 }}
spec:
  {{- /* The quota only has to exist. There is at most one marker for each GPU node. */}}
  hard: {pods: 100k}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}
{{- end }}
{{- end }}
