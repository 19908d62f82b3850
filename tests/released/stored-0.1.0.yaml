# The binary of release 0.1.0 wrote these: the profiles with `fit`, and the rest as a server and an agent.
apiVersion: tailgate.dev/v1alpha1
kind: GpuProfile
metadata:
  name: nvidia-h100-80gb-hbm3
spec:
  gpuModel: NVIDIA-H100-80GB-HBM3
  quantumMs: 2.091
  switchMs: 0.1517
  memoryMiB: 81559
  driver: "580.178.04"
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  name: chat.nvidia-h100-80gb-hbm3
spec:
  class: chat
  gpuModel: NVIDIA-H100-80GB-HBM3
  memoryMiB: 1383
  source:
    command: python3 chat.py --port {port}
    driver: "580.178.04"
    date: "2026-12-25T09:22:56Z"
  request:
    serviceMs: >-
      1.2953:1 1.5248:1 1.5879:1 1.6412:3 1.6566:1 1.6961:8 1.7298:6 1.77:14
      1.8058:13 1.8414:8 1.8812:15 1.9189:17 1.9559:15 1.992:23 2.0311:23 2.0702:17 2.1154:12
      2.1586:14 2.1988:16 2.2466:14 2.2918:14 2.3423:5 2.3885:10 2.4247:4 2.4793:6
      2.5183:1 2.5832:2 2.6592:1 2.7904:1 2.8666:2 3.1656:1 3.4209:1
    backToBackMs: >-
      1.074:1 1.241:2 1.2603:3 1.313:2 1.328:1 1.3627:3 1.3827:3 1.4163:4 1.4475:6
      1.4781:7 1.5066:5 1.5339:9 1.5698:8 1.5969:7 1.6347:6 1.6558:5 1.7:3 1.733:2
      1.7575:2 1.806:4 1.84:4 1.8807:3 1.9125:2 1.9593:3 1.997:1 2.048:1 2.106:1 2.165:1
    workMs:
      base: 0.6542
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  stream:
    tokens: 16:802 24:797 32:792
    token:
      serviceMs: >-
        0.77:2 0.781:1 0.7958:5 0.8165:2 0.8253:4 0.8428:4 0.862:4 0.8792:9 0.8974:17
        0.9158:23 0.933:34 0.9522:59 0.9722:115 0.9911:116 1.0096:175 1.0303:202
        1.0513:239 1.0733:314 1.095:364 1.1171:428 1.1389:473 1.1624:525 1.1861:507 1.2095:540
        1.2336:521 1.2589:510 1.2834:476 1.31:435 1.3366:352 1.363:361 1.3908:295 1.4175:317
        1.4479:240 1.477:245 1.5057:199 1.5365:186 1.5677:150 1.6009:121 1.632:96
        1.6646:76 1.6983:62 1.7349:52 1.7695:32 1.8011:25 1.8404:15 1.8779:11 1.9157:12
        1.9535:10 1.9885:6 2.0273:3 2.0687:4 2.117:2 2.143:1 2.201:2 2.229:1 2.2927:3 2.5385:2
        3.154:1 3.547:1 4.2815:2
      workMs:
        base: 0.6572
        slope: 0.0
      segments:
        base: 1.0
        slope: 0.0
      longestShare: 1.0
      launchShare: 0.0
  batching:
    width: 18
    growth: 0.0
    joinSingly: true
  overheadMs: 0.824
  wakeUp:
    extraMs: 0.2046
    halfAfterMs: 50.0
    launchShare: 0.0
  solo:
  - rate: 260
    requests: 727
    p50Ms: 94.288
    p99Ms: 143.885
  - rate: 130
    requests: 401
    p50Ms: 42.951
    p99Ms: 68.207
  - rate: 64
    requests: 402
    p50Ms: 41.92
    p99Ms: 64.702
  - rate: 40
    requests: 397
    p50Ms: 35.917
    p99Ms: 54.367
  - rate: 32
    requests: 212
    p50Ms: 37.303
    p99Ms: 56.847
  - rate: 16
    requests: 98
    p50Ms: 31.746
    p99Ms: 47.517
  - rate: 8.2
    requests: 55
    p50Ms: 31.893
    p99Ms: 45.184
  - rate: max
    requests: 99
    p50Ms: 29.781
    p99Ms: 41.929
  measuredDF: 1.02 to 4.75
  mixes:
  - rate: 40
    beside: training@max training@max
    df: 4.75
  - rate: 40
    beside: embed@50 chat@40 training@max
    df: 3.42
  - rate: 40
    beside: embed@50 chat@40 training@max
    df: 3.33
  - rate: 40
    beside: embed@100 training@max
    df: 2.72
  - rate: 40
    beside: training@max
    df: 2.44
  - rate: 40
    beside: embed@100 chat@40
    df: 1.29
  - rate: 40
    beside: embed@100 chat@40
    df: 1.24
  - rate: 40
    beside: chat@40
    df: 1.15
  - rate: 40
    beside: chat@40
    df: 1.12
  - rate: 40
    beside: embed@100
    df: 1.09
  - rate: 40
    beside: embed@100 embed@100
    df: 1.02
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  name: embed.nvidia-h100-80gb-hbm3
spec:
  class: embed
  gpuModel: NVIDIA-H100-80GB-HBM3
  memoryMiB: 1032
  source:
    command: python3 embed.py --port {port}
    driver: "580.178.04"
    date: "2026-12-25T09:22:56Z"
  request:
    serviceMs: >-
      0.281:1 0.2875:1 0.2974:1 0.3442:1 0.3509:1 0.3542:1 0.3766:1 0.385:1 0.3943:1
      0.406:1 0.4284:2 0.4355:2 0.4621:2 0.4726:1 0.4811:2 0.495:2 0.5043:1 0.5107:1
      0.5225:2 0.5338:3 0.5391:1 0.5572:4 0.5669:3 0.5887:2 0.5987:3 0.6105:1 0.6261:4
      0.6413:4 0.65:6 0.6638:3 0.6778:11 0.6909:8 0.7058:9 0.7194:6 0.7324:10 0.7495:12
      0.7634:10 0.777:15 0.7961:18 0.8109:9 0.8266:15 0.8437:26 0.8616:15 0.8761:19
      0.8983:19 0.9152:17 0.9322:17 0.9522:26 0.9688:13 0.9913:22 1.0079:17 1.0296:12
      1.0539:17 1.072:7 1.0927:16 1.12:13 1.1392:14 1.1652:17 1.1845:9 1.2062:7 1.2316:9
      1.2553:6 1.2808:9 1.3091:8 1.3342:5 1.3618:5 1.3899:2 1.4181:4 1.446:6 1.4749:6
      1.5042:5 1.5341:6 1.5643:3 1.6053:2 1.6448:1 1.6784:1 1.6997:2 1.7334:1 1.7749:3
      1.8063:5 1.8278:1 1.9192:1 2.0027:1 2.0257:1 2.0616:1 2.2906:1 2.7915:2
    backToBackMs: >-
      0.281:1 0.295:1 0.305:2 0.313:1 0.324:1 0.327:1 0.337:1 0.3455:2 0.35:2 0.358:1
      0.366:2 0.372:3 0.3773:4 0.3857:3 0.3955:8 0.4028:9 0.4116:17 0.4195:15 0.4278:9
      0.4361:16 0.4452:24 0.4533:31 0.4625:36 0.4725:59 0.4822:35 0.4917:65 0.502:56
      0.5118:81 0.5223:84 0.5326:69 0.5428:95 0.5545:85 0.5656:95 0.5773:78 0.5883:93
      0.6011:88 0.6121:95 0.6246:88 0.6376:80 0.6511:65 0.6639:64 0.6759:42 0.6903:46
      0.7048:29 0.7185:20 0.735:23 0.7478:14 0.7653:13 0.7768:5 0.7951:10 0.814:1 0.8229:7
      0.8415:2 0.8603:6 0.8787:7 0.8953:4 0.92:1 0.9333:6 0.9455:2 0.9715:2 0.99:3
      1.0095:4 1.026:1 1.0523:3 1.062:2 1.0952:4 1.108:1 1.1395:4 1.1553:3 1.178:1 1.221:1
      1.233:4 1.2607:3 1.2865:2 1.322:2 1.339:1 1.357:1 1.3947:3 1.4147:3 1.4497:3
      1.5055:2 1.533:3 1.588:2 1.7055:2 1.722:1
    workMs:
      base: 0.6871
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  overheadMs: 0.95
  wakeUp:
    extraMs: 0.8657
    halfAfterMs: 4.0
    launchShare: 0.0
  solo:
  - rate: 640
    requests: 4110
    p50Ms: 2.507
    p99Ms: 7.911
  - rate: 320
    requests: 2131
    p50Ms: 2.007
    p99Ms: 4.611
  - rate: 160
    requests: 963
    p50Ms: 2.313
    p99Ms: 4.445
  - rate: 100
    requests: 1304
    p50Ms: 2.356
    p99Ms: 4.243
  - rate: 50
    requests: 640
    p50Ms: 2.615
    p99Ms: 4.291
  - rate: max
    requests: 1864
    p50Ms: 1.525
    p99Ms: 2.317
  measuredDF: 0.91 to 3.35
  mixes:
  - rate: 50
    beside: training@max training@max
    df: 3.35
  - rate: 100
    beside: chat@40 training@max
    df: 3.13
  - rate: 50
    beside: chat@40 chat@40 training@max
    df: 3.08
  - rate: 100
    beside: embed@50 training@max
    df: 2.55
  - rate: 100
    beside: training@max
    df: 2.35
  - rate: 50
    beside: embed@100 training@max
    df: 2.04
  - rate: 100
    beside: chat@40 chat@40
    df: 1.54
  - rate: 100
    beside: embed@100 chat@40
    df: 1.22
  - rate: 100
    beside: chat@40
    df: 1.06
  - rate: 100
    beside: embed@100 embed@100
    df: 1.06
  - rate: 100
    beside: embed@100 chat@40
    df: 1.04
  - rate: 100
    beside: embed@100 embed@100
    df: 1.02
  - rate: 100
    beside: embed@100 embed@100
    df: 1.01
  - rate: 100
    beside: embed@100
    df: 0.98
  - rate: 100
    beside: embed@100
    df: 0.91
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  name: training.nvidia-h100-80gb-hbm3
spec:
  class: training
  gpuModel: NVIDIA-H100-80GB-HBM3
  memoryMiB: 6926
  source:
    command: python3 train.py
    driver: "580.178.04"
    date: "2026-12-25T09:22:56Z"
  batch: true
  request:
    serviceMs: 387.3106:1 995.316:1
    workMs:
      base: 0.0
      slope: 1.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "DegradationBudget", "metadata": {"name": "agent", "namespace": "default"}, "spec": {"action": "Hold", "maxDF": 10, "maxWait": "5m", "metric": "Response", "observe": {"histogram": "latency_seconds", "labels": {"path": "/a\"b"}, "unit": "Seconds", "window": "5s"}, "percentile": "p99", "rolloutOverlap": true, "selector": {"matchLabels": {"app": "agent"}}}, "status": {"conditions": [{"lastTransitionTime": "2027-01-02T18:48:39Z", "message": "Observed over the budget: agent.", "observedGeneration": 2, "reason": "ObservedOverBudget", "status": "False", "type": "Met"}], "observed": {"latency": "p99 98 ms", "message": "Observed over the budget: agent. Their GPUs take no new neighbours.", "overBudget": ["agent"], "reason": "OverBudget"}, "overBudget": 0, "pods": 1, "predicted": "p99 0.78 ms", "worstDF": "1.04"}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "DegradationBudget", "metadata": {"name": "agent", "namespace": "default"}, "spec": {"action": "Hold", "maxDF": 10, "maxWait": "5m", "metric": "Response", "observe": {"histogram": "latency_seconds_bucket\"}[5s])) #", "labels": {"path": "/a\"b"}, "unit": "Seconds", "window": "5s"}, "percentile": "p99", "rolloutOverlap": true, "selector": {"matchLabels": {"app": "agent"}}}, "status": {"conditions": [{"lastTransitionTime": "2027-01-02T18:48:33Z", "message": "The selector matches no GPU pod in this namespace.", "observedGeneration": 1, "reason": "NoPods", "status": "Unknown", "type": "Met"}], "observed": {"message": "No selected pod has a node.", "overBudget": [], "reason": "NoData"}, "overBudget": 0, "pods": 0}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "DegradationBudget", "metadata": {"name": "agent", "namespace": "default"}, "spec": {"action": "Hold", "maxDF": 10, "maxWait": "5m", "metric": "Response", "percentile": "p99", "rolloutOverlap": true, "selector": {"matchLabels": {"app": "agent"}}}, "status": {"conditions": [{"lastTransitionTime": "2027-01-02T18:48:57Z", "message": "Every selected pod that has a node is predicted to be within the budget.", "observedGeneration": 2, "reason": "WithinBudget", "status": "True", "type": "Met"}], "observed": {"message": "Prometheus cannot be reached: Connection refused (os error 111). Verdicts stay as they were.", "overBudget": [], "reason": "Unavailable"}, "overBudget": 0, "pods": 1, "predicted": "p99 0.78 ms", "worstDF": "1.04"}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "DegradationBudget", "metadata": {"name": "agent", "namespace": "default"}, "spec": {"action": "Hold", "maxDF": 10, "maxWait": "5m", "metric": "Response", "observe": {"histogram": "latency_seconds", "labels": {"path": "/a\"b"}, "unit": "Seconds", "window": "5s"}, "percentile": "p99", "rolloutOverlap": true, "selector": {"matchLabels": {"app": "agent"}}}, "status": {"conditions": [{"lastTransitionTime": "2027-01-02T18:48:35Z", "message": "Every selected pod that has a node is predicted to be within the budget.", "observedGeneration": 1, "reason": "WithinBudget", "status": "True", "type": "Met"}], "observed": {"latency": "p99 0.99 ms", "message": "Observed within the budget: agent.", "overBudget": [], "reason": "WithinBudget"}, "overBudget": 0, "pods": 1, "predicted": "p99 0.75 ms", "worstDF": "1"}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuLedger", "metadata": {"name": "gpu-1"}, "spec": {"claims": [{"pod": {"inputs": {"containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "fft", "rate": 10}, "labels": {"tailgate.dev/class": "fft"}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 1]]}, "name": "second", "uid": "f8cac5e7-30f1-4fd0-8125-99831112beaf", "written": "2027-01-02T18:48:58.201778273Z"}, "takers": ["f8cac5e7-30f1-4fd0-8125-99831112beaf"]}], "tenants": [{"inputs": {"containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "fft", "rate": 200}, "labels": {"app": "agent", "tailgate.dev/class": "fft"}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 1]]}, "name": "agent", "uid": "4136a773-8787-47c7-96af-57c161753a47", "written": "2027-01-02T18:48:34.361758844Z"}, {"inputs": {"containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "fft", "rate": 10}, "labels": {"tailgate.dev/class": "fft"}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 1]]}, "name": "first", "uid": "c7ebf8c2-8e21-4388-83ed-6a8edfc8d638", "written": "2027-01-02T18:48:36.249477666Z"}]}, "status": {"freeReplicas": 2, "gpus": "1 × NVIDIA-H200, 4 replicas each", "overBudget": 0, "roomFor": "light pods at most", "tenants": 2}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuLedger", "metadata": {"name": "gpu-1"}, "spec": {"tenants": [{"inputs": {"containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "fft", "rate": 200}, "labels": {"app": "agent", "tailgate.dev/class": "fft"}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 1]]}, "name": "agent", "uid": "f8250c0d-a719-4821-b5b8-5c6bc99eddc0", "written": "2027-01-02T18:49:19.642786118Z"}, {"inputs": {"containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "gemm8k", "rate": "max"}, "labels": {"app": "batch", "tailgate.dev/class": "gemm8k"}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 1]]}, "name": "batch", "uid": "ca958b8c-dc28-4631-ac36-05506e7a708f", "written": "2027-01-02T18:49:20.006068691Z"}]}, "status": {"freeReplicas": 4, "gpus": "1 × NVIDIA-H200, 4 replicas each", "overBudget": 0, "roomFor": "any pod", "tenants": 0}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuProfile", "metadata": {"labels": {"tailgate.dev/shipped": "true"}, "name": "shipped.nvidia-h200"}, "spec": {"driver": "580.178.04", "gpuModel": "NVIDIA-H200", "memoryMiB": 143771, "quantumMs": 2.091, "switchMs": 0.1525}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuReport", "metadata": {"name": "gpu-1"}, "spec": {"pods": {"4b60d75f-7651-4e51-b49b-26fa1f3bc2d5": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/agent-1"}, "a99f5f91-3bea-4c6c-b20d-d89f88b568aa": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/agent-2"}, "b3b0c260-0c58-48a4-9b07-6f07d1c7f2d6": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000001"]}, "name": "default/batch-1", "usage": [{"gpu": "GPU-00000000-0000-4000-8000-000000000001", "memoryMiB": 61440}]}}, "renewed": "2027-01-02T18:58:36.085906828Z", "validFor": "6s"}}
