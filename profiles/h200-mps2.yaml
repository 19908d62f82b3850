apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: builtin-decode.nvidia-h200-mps-2
spec:
  class: builtin-decode
  gpuModel: NVIDIA-H200-MPS-2
  memoryMiB: 2067
  source:
    command: built-in decode:layers=16,width=2048,context=1024,tokens=8,precision=f16
    driver: "580.178.04"
    date: "2026-12-30T11:41:57Z"
  request:
    serviceMs: 10.3713:10 10.4568:194 10.6207:3
    backToBackMs: 10.3752:24 10.4441:263
    workMs:
      base: 0.0
      slope: 1.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  wakeUp:
    extraMs: 0.0958
    halfAfterMs: 7.0
    launchShare: 0.75
  contention:
    memory:
      slowdown: 1.973
      pressure: 0.35
    arithmetic:
      slowdown: 1.155
      pressure: 0.65
  solo:
  - rate: 20
    requests: 207
    p50Ms: 10.549
    p99Ms: 23.526
  - rate: max
    requests: 287
    p50Ms: 10.436
    p99Ms: 10.546
  measuredDF: 0.9 to 1.36
  mixes:
  - rate: 20
    beside: search@max
    df: 1.36
  - rate: 20
    beside: builtin-fft@200
    df: 0.9
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: builtin-fft.nvidia-h200-mps-2
spec:
  class: builtin-fft
  gpuModel: NVIDIA-H200-MPS-2
  memoryMiB: 541
  source:
    command: built-in fft:size=4096,precision=f32
    driver: "580.178.04"
    date: "2026-12-30T11:41:57Z"
  request:
    serviceMs: >-
      0.3296:307 0.3365:419 0.3428:474 0.3498:383 0.357:300 0.3641:228 0.3712:116
      0.3787:87 0.3858:47 0.3936:10 0.402:11 0.4095:5 0.4203:6 0.4281:6 0.4392:1 0.444:5
      0.4554:3 0.4663:3 0.4693:1 0.5034:1 0.5438:3 0.564:1 0.5818:1 0.6229:1 0.6391:1
      0.6793:1 0.6981:1 0.732:1 0.7774:1 0.8399:1 0.8609:1 0.8777:1 0.9244:1 1.466:1
    backToBackMs: >-
      0.3316:854 0.336:6697 0.3416:1058 0.3492:148 0.3567:46 0.3635:22 0.3714:23
      0.3792:17 0.3861:14 0.3951:7 0.404:2 0.4105:6 0.4207:3 0.427:5 0.4365:2 0.454:1
      0.4655:2 0.489:1
    workMs:
      base: 0.0
      slope: 1.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  wakeUp:
    extraMs: 0.0547
    halfAfterMs: 3.0
    launchShare: 0.57
  contention:
    memory:
      slowdown: 1.377
      pressure: 0.69
    arithmetic:
      slowdown: 1.118
      pressure: 0.82
  solo:
  - rate: 200
    requests: 2429
    p50Ms: 0.381
    p99Ms: 0.734
  - rate: max
    requests: 8908
    p50Ms: 0.336
    p99Ms: 0.365
  measuredDF: 0.91 to 1.04
  mixes:
  - rate: 200
    beside: builtin-gemm8k@max
    df: 1.04
  - rate: max
    beside: search@100
    df: 1.01
  - rate: 200
    beside: builtin-decode@20
    df: 0.91
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: builtin-gemm8k.nvidia-h200-mps-2
spec:
  class: builtin-gemm8k
  gpuModel: NVIDIA-H200-MPS-2
  memoryMiB: 1111
  source:
    command: built-in gemm:size=8192,precision=f32
    driver: "580.178.04"
    date: "2026-12-30T11:41:57Z"
  request:
    serviceMs: 49.9426:239
    workMs:
      base: 0.0
      slope: 1.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  contention:
    memory:
      slowdown: 1.286
      pressure: 0.51
    arithmetic:
      slowdown: 1.148
      pressure: 0.65
  solo:
  - rate: max
    requests: 239
    p50Ms: 49.947
    p99Ms: 50.06
  measuredDF: "1"
  mixes:
  - rate: max
    beside: builtin-fft@200
    df: 1.0
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: gemm.nvidia-h200-mps-2
spec:
  class: gemm
  gpuModel: NVIDIA-H200-MPS-2
  memoryMiB: 535
  source:
    command: built-in gemm:size=4096,precision=f32
    driver: "580.178.04"
    date: "2026-12-30T11:41:57Z"
  request:
    serviceMs: 6.3624:424 6.4365:48
    workMs:
      base: 0.0
      slope: 1.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  contention:
    memory:
      slowdown: 1.273
      pressure: 0.49
    arithmetic:
      slowdown: 1.132
      pressure: 0.67
  solo:
  - rate: max
    requests: 472
    p50Ms: 6.353
    p99Ms: 6.452
  measuredDF: "1.01"
  mixes:
  - rate: max
    beside: search@100
    df: 1.01
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: search.nvidia-h200-mps-2
spec:
  class: search
  gpuModel: NVIDIA-H200-MPS-2
  memoryMiB: 1747
  source:
    command: built-in search:corpus=1000000,dimensions=768,k=10,precision=f16
    driver: "580.178.04"
    date: "2026-12-30T11:41:57Z"
  request:
    serviceMs: >-
      0.6645:157 0.6774:342 0.69:368 0.7037:199 0.7182:68 0.7324:30 0.7474:3 0.765:7
      0.7749:1 0.7936:1 0.828:1 0.8662:1 0.8854:1 0.8965:1 0.9797:1 1.0176:1 1.3872:1
      1.7261:1 1.8534:1
    backToBackMs: 0.668:778 0.674:3542 0.688:128 0.7038:11 0.7176:5 0.73:1 0.747:2 0.76:1 0.808:1
    workMs:
      base: 0.0
      slope: 1.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  wakeUp:
    extraMs: 0.0687
    halfAfterMs: 5.0
    launchShare: 0.56
  contention:
    memory:
      slowdown: 1.619
      pressure: 0.59
    arithmetic:
      slowdown: 1.195
      pressure: 0.86
  solo:
  - rate: 100
    requests: 1185
    p50Ms: 0.734
    p99Ms: 1.345
  - rate: max
    requests: 4469
    p50Ms: 0.673
    p99Ms: 0.691
  measuredDF: 1.07 to 1.3
  mixes:
  - rate: 100
    beside: builtin-fft@max
    df: 1.3
  - rate: 100
    beside: gemm@max
    df: 1.12
  - rate: max
    beside: builtin-decode@20
    df: 1.07
