# Every value of the chart of release 0.1.0, with its default.
mode: Enforce
preemption: false
failurePolicy:
  create: Fail
  binding: Ignore
exempt:
  namespaces: [kube-system]
  workloads: []
strictestBudget: {}
hideOtherNamespaces: false
allocation: Distributed
nodes: []
reservationTimeout: 45s
markers:
  image: ""
  priorityClassName: system-node-critical
  imagePullSecrets: []
webhook:
  url: ""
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
agent:
  enabled: false
  namespace: tailgate-agent
  nodeSelector: {}
  tolerations:
    - operator: Exists
  runtimeClassName: ""
  driverRoot: ""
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
