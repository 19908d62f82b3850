{{- /*
A device plugin that points at the agent offers no GPU without it. So this check comes before an uninstall, and
before an upgrade that turns agent.chooseGpu off. Helm names the Job that failed, and from 3.18 prints its log.
*/}}
{{- $hook := "" }}
{{- if include "tailgate.choosesGpu" . }}
{{- $hook = "pre-delete" }}
{{- else if .Release.IsUpgrade }}
{{- $running := lookup "apps/v1" "DaemonSet" .Values.agent.namespace "tailgate-agent" }}
{{- if contains "--choose-gpu" (toJson $running.spec) }}
{{- /* An uninstall runs the hooks of the last revision, also if that one failed. */}}
{{- $hook = "pre-upgrade,pre-delete" }}
{{- end }}
{{- end }}
{{- if and $hook (not .Values.webhook.url) }}
apiVersion: batch/v1
kind: Job
metadata:
  name: tailgate-no-plugin-points-at-the-agent
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: {{ $hook }}
    # Before the hook that pauses tailgate.
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 180
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tailgate
        app.kubernetes.io/component: uninstall
    spec:
      {{- include "tailgate.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{- include "tailgate.container" . | nindent 10 }}
          args: [agent, --check-removal]
{{- end }}
