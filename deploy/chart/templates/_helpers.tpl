{{- define "tailgate.labels" -}}
app.kubernetes.io/name: tailgate
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "tailgate.serverLabels" -}}
app.kubernetes.io/name: tailgate
app.kubernetes.io/component: server
{{- end }}

{{/* The metadata of a namespaced object named tailgate. */}}
{{- define "tailgate.metadata" -}}
name: tailgate
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "tailgate.labels" . | nindent 2 }}
{{- end }}

{{/* Not empty if tailgate is to guard the GPUs that DRA hands out. */}}
{{- define "tailgate.dra" -}}
{{- $setting := .Values.dra | default "Auto" }}
{{- if or (eq $setting "Always") (and (eq $setting "Auto") (.Capabilities.APIVersions.Has "resource.k8s.io/v1")) }}true{{ end }}
{{- end }}

{{/* Not empty if the agent chooses GPUs, as it must for pods to yield. */}}
{{- define "tailgate.choosesGpu" -}}
{{- if or .Values.agent.chooseGpu .Values.agent.yield }}true{{ end }}
{{- end }}

{{- define "tailgate.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* What the server's pod and the uninstall Job's have in common. */}}
{{- define "tailgate.pod" -}}
serviceAccountName: tailgate
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- range $field := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- if get $.Values $field }}
{{ pick $.Values $field | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "tailgate.container" -}}
name: tailgate
image: {{ include "tailgate.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
