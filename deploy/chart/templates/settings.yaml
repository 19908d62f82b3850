{{- $markers := dict
  "image" (.Values.markers.image | default (include "tailgate.image" .))
  "args" (ternary (list "idle") (list) (empty .Values.markers.image))
  "priorityClassName" .Values.markers.priorityClassName
  "imagePullSecrets" (.Values.markers.imagePullSecrets | default .Values.imagePullSecrets) }}
{{- $exempt := dict
  "namespaces" (prepend .Values.exempt.namespaces .Release.Namespace | uniq)
  "workloads" .Values.exempt.workloads }}
{{- $settings := pick .Values "mode" "preemption" "placement" "maxBusyPerGpu" "rebalance" "movesPerMinute" "strictestBudget" "namespaceBounds" "profilesMustMatch" "hideOtherNamespaces" "nodes" "allocation" "hami" "reservationTimeout" "prometheus" }}
{{- /* Release 0.2.0 cannot read a null here. */}}
{{- if kindIs "invalid" .Values.maxBusyPerGpu }}{{ $_ := unset $settings "maxBusyPerGpu" }}{{ end }}
{{- $_ := set $settings "lending" (.Values.agent.yield | default false) }}
{{- $hosts := list (printf "tailgate.%s.svc" .Release.Namespace) }}
{{- if or .Values.tls.existingSecret .Values.tls.certManager.enabled }}
{{- $hosts = list }}
{{- else if .Values.webhook.url }}
{{- $hosts = append $hosts (urlParse .Values.webhook.url).hostname }}
{{- end }}
{{- $tls := dict "secret" (.Values.tls.existingSecret | default "tailgate-tls") "hosts" $hosts "clientCA" .Values.webhook.clientCA -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tailgate.metadata" . | nindent 2 }}
data:
  # The server follows changes to this.
  settings.yaml: |
    {{- merge (dict "markers" $markers "exempt" $exempt) $settings | toYaml | nindent 4 }}
  # The server reads this when it starts.
  tls.json: {{ merge $tls (pick .Values.tls "validity" "caValidity") | toJson | quote }}
