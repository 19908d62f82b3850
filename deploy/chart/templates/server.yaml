{{- if not .Values.webhook.url }}
{{- /* An upgrade with --reuse-values may lack both. */}}
{{- $port := .Values.webhook.port | default 8443 | int }}
{{- $metricsPort := .Values.metricsPort | default 8080 | int }}
{{- if eq $port $metricsPort }}
{{- fail "webhook.port and metricsPort must differ" }}
{{- end }}
{{- if and .Values.hostNetwork (has 10250 (list $port $metricsPort)) }}
{{- fail "with hostNetwork, the port 10250 is the kubelet's; choose another" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tailgate.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A new replica may need the node of an old one, whose ports it takes.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "tailgate.serverLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "tailgate.serverLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- /* The server follows its settings as they change, but for those of TLS, and those by which it has read the pods. */}}
        checksum/settings: {{ list .Values.tls .Values.webhook.clientCA .Values.hami | toJson | sha256sum | quote }}
    spec:
      {{- include "tailgate.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "tailgate.serverLabels" . | nindent 14 }}
      containers:
        - {{- include "tailgate.container" . | nindent 10 }}
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --listen=0.0.0.0:{{ $port }}
            - --probe-listen=0.0.0.0:{{ $metricsPort }}
          env:
            - {name: RUST_LOG, value: {{ .Values.logLevel | quote }}}
            {{- if .Values.prometheus.credentials }}
            - {name: TAILGATE_PROMETHEUS_CREDENTIALS, value: /etc/tailgate/prometheus}
          volumeMounts:
            - {name: prometheus, mountPath: /etc/tailgate/prometheus, readOnly: true}
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ $port }}}
            - {name: metrics, containerPort: {{ $metricsPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
      {{- with .Values.prometheus.credentials }}
      volumes:
        - {name: prometheus, projected: {sources: {{ toJson . }}}}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tailgate.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "tailgate.serverLabels" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tailgate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tailgate.serverLabels" . | nindent 6 }}
{{- end }}
