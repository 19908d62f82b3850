# Every value of the chart of release 0.2.0, with its default.
mode: Enforce
preemption: false
placement: Pack
maxBusyPerGpu: 0
rebalance: Never
movesPerMinute: 10
failurePolicy:
  create: Fail
  binding: Ignore
  ignoreUntilReached: true
exempt:
  namespaces: [kube-system]
  workloads: []
strictestBudget: {}
namespaceBounds: {}
profilesMustMatch: []
openProfiles: false
hideOtherNamespaces: false
dra: Auto
allocation: Distributed
nodes: []
reservationTimeout: 45s
markers:
  image: ""
  priorityClassName: system-node-critical
  imagePullSecrets: []
webhook:
  url: ""
  port: 8443
  timeoutSeconds: 10
  bindingTimeoutSeconds: 3
  clientCA: ""
tls:
  validity: 90d
  caValidity: 3650d
  existingSecret: ""
  certManager:
    enabled: false
    issuerRef: {}
prometheus:
  url: ""
  credentials: []
agent:
  enabled: false
  chooseGpu: false
  namespace: tailgate-agent
  nodeSelector: {}
  tolerations:
    - operator: Exists
  runtimeClassName: ""
  driverRoot: ""
  privileged: false
  securityContextConstraints: ""
  podAnnotations: {}
  kubeletRoot: /var/lib/kubelet
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 192Mi}
image:
  repository: tailgate
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
replicas: 2
metricsPort: 8080
hostNetwork: false
resources:
  requests: {cpu: 100m, memory: 192Mi}
  limits: {memory: 512Mi}
priorityClassName: system-cluster-critical
criticalPodsQuota: false
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
logLevel: info
networkPolicy:
  enabled: false
  webhookFrom: []
  metricsFrom: []
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
