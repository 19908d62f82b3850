apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: builtin-decode.nvidia-h200-mps-4
spec:
  class: builtin-decode
  gpuModel: NVIDIA-H200-MPS-4
  memoryMiB: 1937
  source:
    command: built-in decode:layers=16,width=2048,context=1024,tokens=8,precision=f16
    driver: "580.178.04"
    date: "2026-12-30T11:38:41Z"
  request:
    serviceMs: 14.5626:75 14.6476:198
    backToBackMs: 14.5724:103 14.6446:101
    workMs:
      base: 0.0
      slope: 1.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  wakeUp:
    extraMs: 0.1042
    halfAfterMs: 4.0
    launchShare: 0.77
  contention:
    memory:
      slowdown: 2.463
      pressure: 0.38
    arithmetic:
      slowdown: 1.484
      pressure: 0.61
  solo:
  - rate: 20
    requests: 273
    p50Ms: 14.773
    p99Ms: 42.131
  - rate: max
    requests: 204
    p50Ms: 14.585
    p99Ms: 14.766
  measuredDF: 0.87 to 1.4
  mixes:
  - rate: 20
    beside: builtin-decode@20 builtin-decode@20 builtin-decode@20
    df: 1.4
  - rate: 20
    beside: builtin-fft@200 search@max search@max
    df: 1.34
  - rate: 20
    beside: builtin-decode@20 builtin-decode@20 builtin-decode@20
    df: 1.25
  - rate: 20
    beside: builtin-decode@20 builtin-decode@20 builtin-decode@20
    df: 1.13
  - rate: 20
    beside: builtin-decode@20 builtin-decode@20 builtin-decode@20
    df: 0.97
  - rate: 20
    beside: builtin-fft@200 search@100 gemm@max
    df: 0.87
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: builtin-fft.nvidia-h200-mps-4
spec:
  class: builtin-fft
  gpuModel: NVIDIA-H200-MPS-4
  memoryMiB: 411
  source:
    command: built-in fft:size=4096,precision=f32
    driver: "580.178.04"
    date: "2026-12-30T11:38:41Z"
  request:
    serviceMs: >-
      0.6152:213 0.6255:997 0.6371:732 0.6495:345 0.6616:107 0.6749:23 0.6862:4
      0.7038:1 0.744:2 0.7894:1
    backToBackMs: 0.6167:2170 0.6213:2603 0.6347:57 0.6496:13 0.6627:3 0.6747:3 0.6907:3 0.701:1
    workMs:
      base: 0.0
      slope: 1.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  wakeUp:
    extraMs: 0.0439
    halfAfterMs: 3.0
    launchShare: 0.58
  contention:
    memory:
      slowdown: 1.651
      pressure: 0.64
    arithmetic:
      slowdown: 1.317
      pressure: 0.61
  solo:
  - rate: 200
    requests: 2425
    p50Ms: 0.66
    p99Ms: 1.315
  - rate: max
    requests: 4853
    p50Ms: 0.619
    p99Ms: 0.633
  measuredDF: 0.99 to 1.3
  mixes:
  - rate: max
    beside: search@100 builtin-fft@max builtin-fft@max
    df: 1.3
  - rate: max
    beside: search@100 builtin-fft@max builtin-fft@max
    df: 1.28
  - rate: max
    beside: search@100 builtin-fft@max builtin-fft@max
    df: 1.28
  - rate: 200
    beside: search@max search@max builtin-decode@20
    df: 1.13
  - rate: 200
    beside: builtin-gemm8k@max
    df: 1.08
  - rate: 200
    beside: search@100 builtin-decode@20 gemm@max
    df: 0.99
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: builtin-gemm8k.nvidia-h200-mps-4
spec:
  class: builtin-gemm8k
  gpuModel: NVIDIA-H200-MPS-4
  memoryMiB: 981
  source:
    command: built-in gemm:size=8192,precision=f32
    driver: "580.178.04"
    date: "2026-12-30T11:38:41Z"
  request:
    serviceMs: 102.2934:117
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
      slowdown: 1.59
      pressure: 0.4
    arithmetic:
      slowdown: 1.304
      pressure: 0.47
  solo:
  - rate: max
    requests: 117
    p50Ms: 102.31
    p99Ms: 102.385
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
  name: gemm.nvidia-h200-mps-4
spec:
  class: gemm
  gpuModel: NVIDIA-H200-MPS-4
  memoryMiB: 407
  source:
    command: built-in gemm:size=4096,precision=f32
    driver: "580.178.04"
    date: "2026-12-30T11:38:41Z"
  request:
    serviceMs: 12.8508:336 12.9629:54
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
      slowdown: 1.591
      pressure: 0.37
    arithmetic:
      slowdown: 1.31
      pressure: 0.47
  solo:
  - rate: max
    requests: 390
    p50Ms: 12.842
    p99Ms: 12.992
  measuredDF: "1.01"
  mixes:
  - rate: max
    beside: builtin-fft@200 search@100 builtin-decode@20
    df: 1.01
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: search.nvidia-h200-mps-4
spec:
  class: search
  gpuModel: NVIDIA-H200-MPS-4
  memoryMiB: 1617
  source:
    command: built-in search:corpus=1000000,dimensions=768,k=10,precision=f16
    driver: "580.178.04"
    date: "2026-12-30T11:38:41Z"
  request:
    serviceMs: 1.314:585 1.3336:566 1.3579:61 1.3814:5
    backToBackMs: 1.3073:2235 1.3326:63 1.3584:7
    workMs:
      base: 0.0
      slope: 1.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  wakeUp:
    extraMs: 0.0541
    halfAfterMs: 4.0
    launchShare: 0.58
  contention:
    memory:
      slowdown: 1.901
      pressure: 0.51
    arithmetic:
      slowdown: 1.357
      pressure: 0.71
  solo:
  - rate: 100
    requests: 1217
    p50Ms: 1.365
    p99Ms: 3.084
  - rate: max
    requests: 2305
    p50Ms: 1.306
    p99Ms: 1.337
  measuredDF: 0.9 to 1.25
  mixes:
  - rate: 100
    beside: builtin-fft@max builtin-fft@max builtin-fft@max
    df: 1.25
  - rate: max
    beside: builtin-fft@200 search@max builtin-decode@20
    df: 1.13
  - rate: max
    beside: builtin-fft@200 search@max builtin-decode@20
    df: 1.13
  - rate: 100
    beside: builtin-fft@200 builtin-decode@20 gemm@max
    df: 0.9
