# A cluster in which the commands have something to say under each of their keys.
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-1
    labels: &h200
      nvidia.com/gpu.product: NVIDIA-H200-SHARED
      nvidia.com/gpu.count: "1"
      nvidia.com/gpu.replicas: "4"
      nvidia.com/gpu.memory: "143771"
  status: &slots {allocatable: {nvidia.com/gpu: "4"}}
- {apiVersion: v1, kind: Node, metadata: {name: gpu-2, labels: *h200}, status: *slots}
- {apiVersion: v1, kind: Node, metadata: {name: gpu-3, labels: *h200}, status: *slots}
- {apiVersion: v1, kind: Node, metadata: {name: gpu-4, labels: {<<: *h200, pool: few}}, status: *slots}
- apiVersion: tailgate.dev/v1alpha1
  kind: DegradationBudget
  metadata: {name: agent}
  spec: {selector: {matchLabels: {app: agent}}, maxDF: 3, maxLatency: 5ms, workload: {class: fft, rate: 200, gpuMemory: 2Gi}}
- {apiVersion: tailgate.dev/v1alpha1, kind: DegradationBudget, metadata: {name: idle}, spec: {selector: {matchLabels: {app: none}}, maxDF: 3}}
- apiVersion: v1
  kind: Pod
  metadata: {name: crowded, labels: {app: agent}}
  spec: {nodeName: gpu-1, containers: &containers [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 1}}}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: job, labels: {tailgate.dev/class: gemm8k}, annotations: {tailgate.dev/rate: max}}
  spec: {nodeName: gpu-1, containers: *containers}
- {apiVersion: v1, kind: Pod, metadata: {name: calm, labels: {app: agent}}, spec: {nodeName: gpu-2, containers: *containers}}
- {apiVersion: v1, kind: Pod, metadata: {name: admitted, labels: {app: agent}}, spec: {containers: *containers}}
- apiVersion: v1
  kind: Pod
  metadata: {name: held, labels: {tailgate.dev/class: gemm4k}, annotations: {tailgate.dev/rate: "50"}}
  spec: {nodeSelector: {pool: few}, containers: *containers}
- apiVersion: v1
  kind: Pod
  metadata: {name: misspelt, labels: {tailgate.dev/class: ftt}}
  spec: {nodeSelector: {pool: few}, containers: *containers}
- {apiVersion: v1, kind: Pod, metadata: {name: guarded, labels: {app: agent}}, spec: {nodeName: gpu-4, containers: *containers}}
