# Enforce keeps pods off nodes. Audit only records what Enforce would have done.
mode: Enforce
# Lets a held pod evict lower-priority pods, through the Eviction API.
preemption: false
# Pack proposes the node that keeps the fewest GPUs in use. Scheduler only closes nodes, and the scheduler spreads.
placement: Pack
# Unset, batch work gets a free GPU before it is stacked, and a tenth of the GPUs stay empty for servers. A number asks
# for stacking: it is the most always-busy pods that packing puts on one GPU while another is free. 0 is no limit.
maxBusyPerGpu: null
# What the controller moves running pods for: Never, Breaches, or Packing, which ends breaches and also frees GPUs.
rebalance: Never
# The most moves that it starts in a minute. `tailgate advise rebalance --apply` keeps to it too.
movesPerMinute: 10

# What the API server does while tailgate cannot be reached.
failurePolicy:
  # Fail: pods that ask for a GPU are not created. Other pods never reach this webhook.
  create: Fail
  # FailGpuPods: the GPU pods that wait stay unbound. Other pods are bound after the timeout.
  # Fail: every binding to a GPU node waits too, also that of a CPU pod.
  # Ignore: every binding goes through after the timeout, so held pods can land unchecked.
  binding: FailGpuPods
  # A first install blocks nothing, until the API server has been seen to reach a replica.
  ignoreUntilReached: true

exempt:
  # Pods here are never held or refused. Tailgate's own namespace always is exempt.
  namespaces: [kube-system]
  # Single workloads, each as namespace/Kind/name. The kind is the controller's, such as Deployment or CronJob,
  # so a pod without one cannot be named.
  workloads: []

# The strictest budget that a namespace may set, by name or "*". For example:
#   "*": {maxDF: 1.5, maxLatency: 2ms}
strictestBudget: {}
# What a namespace may declare and close, by name or "*". For example:
#   batch: {classes: [gemm8k, batch.finetune], leastRate: 50, closedGpus: 2}
namespaceBounds: {}
# A pod that differs from what its profile was measured with in one of these counts as having no profile:
# Repository (the image without its tag), Image, Command (with its arguments) and Driver. Where a profile records an image,
# its Repository always has to match.
profilesMustMatch: []
# Lets every user list the GpuProfiles and WorkloadProfiles.
openProfiles: false
# Leaves other namespaces' names, latencies and budgets out of a pod's explanation and events.
hideOtherNamespaces: true

# Whether tailgate gets the rights and webhooks for GPUs that DRA hands out: Always, Never, or Auto if the cluster serves
# resource.k8s.io/v1 when the chart is rendered. HAMi and KAI need none of their own.
dra: Always

# How the device plugin picks a GPU on a node: Distributed or Packed.
allocation: Distributed
# Describes nodes whose labels are missing or wrong. For example:
#   - {matchLabels: {pool: inference}, model: NVIDIA-L4, gpus: 2, memory: 24Gi, allocation: Packed}
nodes: []
# What HAMi's own configuration has under these names.
hami:
  memoryFactor: 1
  defaultMemory: 0

# How long a binding's reservation is kept when the pod never arrives on the node.
reservationTimeout: 45s

# Markers are the idle pods that close a node to a waiting pod.
markers:
  # A pause image whose user is not root. When empty, markers run `tailgate idle` from the image below.
  image: ""
  # At any lower priority, the scheduler may evict a marker to make room.
  priorityClassName: system-node-critical
  # When empty, those of the server.
  imagePullSecrets: []

webhook:
  # Registers a server that runs outside the cluster, and leaves the Deployment out.
  url: ""
  # The pods' port, which the API server has to reach.
  port: 8443
  timeoutSeconds: 10
  bindingTimeoutSeconds: 3
  # PEM. When set, callers must present a certificate from this authority.
  clientCA: ""

# By default the server issues and renews its own certificate, in the Secret tailgate-tls.
tls:
  validity: 90d
  caValidity: 3650d
  # A TLS Secret of yours, in the release's namespace, for the name tailgate.<namespace>.svc.
  existingSecret: ""
  certManager:
    enabled: false
    # When empty, the chart adds a self-signed Issuer.
    issuerRef: {}

prometheus:
  # A Prometheus that the server may query.
  url: ""
  # Sources of a projected volume, such as {secret: {name: mimir}}, that give any of three files: `token` for a bearer
  # token, `ca.crt` for the authority to trust, and `headers` with a `Name: value` on each line.
  credentials: []

# Reports which GPU each pod got, and what it takes of it.
agent:
  enabled: false
  # Makes NVIDIA's device plugin hand out the GPU that tailgate chose. The plugin must point at the agent:
  # see docs/choosing-gpus.md.
  chooseGpu: false
  # Makes pods with the label tailgate.dev/yield take the time that budgeted pods leave idle. It implies chooseGpu.
  yield: false
  # Where the nodes keep the library that this loads into pods. It must not be mounted noexec.
  libraryFolder: /var/lib/tailgate
  # The chart creates it, and lets its pods be privileged.
  namespace: tailgate-agent
  # When empty, the nodes that NVIDIA's labels, a cloud's or tailgate.dev/gpu-model show to have a GPU.
  nodeSelector: {}
  tolerations:
    - operator: Exists
  # Set it, usually to nvidia, where NVIDIA's runtime is not the default.
  runtimeClassName: ""
  # Where there is no NVIDIA runtime, the host's folder that has lib64/libnvidia-ml.so.1. The agent then runs
  # privileged. On GKE it is /home/kubernetes/bin/nvidia.
  driverRoot: ""
  # Needed where NVIDIA's runtime gives GPUs only to privileged containers that ask for none, as on Bottlerocket.
  privileged: false
  # On OpenShift, the SecurityContextConstraints that it may use.
  securityContextConstraints: ""
  podAnnotations: {}
  # The kubelet's --root-dir. The folder of device plugins does not follow that flag.
  kubeletRoot: /var/lib/kubelet
  devicePlugins: /var/lib/kubelet/device-plugins
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 192Mi}

# No image is published: build deploy/server.Containerfile and push it to your registry.
image:
  repository: tailgate
  # When empty, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# Secrets in the release's namespace. Helm copies them to the agent's.
imagePullSecrets: []

replicas: 2
# The pods' port for metrics and probes.
metricsPort: 8080
# Puts the server on its node's network, for a control plane that cannot reach the addresses of pods.
hostNetwork: false
resources:
  requests: {cpu: 100m, memory: 192Mi}
  limits: {memory: 512Mi}
priorityClassName: system-cluster-critical
# Adds a ResourceQuota for the two critical priority classes, where a cluster (GKE) demands one.
criticalPodsQuota: false
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
# A tracing filter, such as debug or info,tailgate_webhook=debug.
logLevel: info

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may call the webhook, and read the metrics. When empty, any may.
  webhookFrom: []
  metricsFrom: []

# These two need the Prometheus Operator's resource types.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}
# A ConfigMap with the dashboard, for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
