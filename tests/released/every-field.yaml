# One object of each kind, with every field that release 0.2.0 has.
apiVersion: tailgate.dev/v1alpha1
kind: DegradationBudget
metadata: {name: chat, namespace: agents}
spec:
  selector:
    matchLabels: {any: chat}
    matchExpressions: [{key: tier, operator: In, values: [front]}]
  maxDF: 1.5
  maxLatency: 80ms
  percentile: p95
  metric: TimeToFirstToken
  action: Reject
  maxWait: 2m
  rolloutOverlap: false
  workload: {class: chat, rate: 5, burst: 2, gpuMemory: 90%, contexts: 2}
  observe: {histogram: first_token, labels: {any: chat}, unit: Milliseconds, window: 10m}
status:
  pods: 2
  overBudget: 1
  worstDF: "1.7"
  predicted: p95 90 ms
  observed: {latency: 95 ms, overBudget: [chat-0], reason: OverBudget, message: One pod is over.}
  conditions:
    - {type: Met, status: "False", reason: OverBudget, message: One pod is over., observedGeneration: 3, lastTransitionTime: "2026-01-01T00:00:00Z"}
---
apiVersion: tailgate.dev/v1alpha1
kind: GpuReport
metadata: {name: gpu-1}
spec:
  renewed: "2026-01-01T00:00:00Z"
  validFor: 30s
  problems: [NVML tells no utilisation]
  pods:
    any:
      name: agents/chat-0
      devices: {any: [GPU-1]}
      usage: [{gpu: GPU-1, memoryMiB: 2048, processes: 2, busyPercent: 40}]
---
apiVersion: tailgate.dev/v1alpha1
kind: GpuLedger
metadata: {name: gpu-1}
spec:
  tenants:
    - &entry
      uid: "1"
      name: chat-0
      written: "2026-01-01T00:00:00Z"
      atCreate: true
      exception: Rollout
      inputs:
        namespace: agents
        labels: {any: chat}
        declared: {class: chat, rate: max, burst: 2, gpuMemory: 20Gi, contexts: 2}
        containers: [{name: main, image: "chat:1", resource: nvidia.com/gpu, replicas: 1}]
        slots: [[nvidia.com/gpu, 1]]
        reusesDevice: true
        priority: 10
        owner: {kind: Deployment, name: chat, revision: 5d4f}
  claims: [{pod: *entry, takers: ["2"], victims: ["3"]}]
status: {gpus: "1 × NVIDIA-L4, 4 replicas each", tenants: 1, freeReplicas: 3, overBudget: 1, roomFor: none}
---
apiVersion: tailgate.dev/v1alpha1
kind: GpuProfile
metadata: {name: nvidia-l4}
spec: {gpuModel: NVIDIA-L4, quantumMs: 2, switchMs: 0.1, memoryMiB: 23034, driver: 570.1.2}
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata: {name: chat.nvidia-l4}
spec:
  class: chat
  gpuModel: NVIDIA-L4
  memoryMiB: 2048
  burst: 2
  source: {command: serve --port 80, image: "chat:1", driver: 570.1.2, date: "2026-01-01T00:00:00Z"}
  request: &pass
    serviceMs: 2:10 3:1
    backToBackMs: 1.5:10
    workMs: {base: 0.5, slope: 0.25}
    segments: {base: 2, slope: 0.5}
    segmentsDoubt: 2
    longestShare: 0.5
    launchShare: 0.25
  stream: {tokens: 8:10 16:2, token: *pass}
  batching: {width: 8, growth: 0.1, joinSingly: true}
  overheadMs: 0.5
  wakeUp: {extraMs: 0.2, halfAfterMs: 1, launchShare: 0.5}
  widening: 1.2
  solo: [{rate: 5, requests: 150, p50Ms: 20, p99Ms: 45}]
  measuredDF: "3.1"
  mixes: [{rate: 5, beside: train@max, df: 3.1}]
