apiVersion: tailgate.dev/v1alpha1
kind: GpuProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: nvidia-h200
spec:
  gpuModel: NVIDIA-H200
  quantumMs: 2.091
  switchMs: 0.1525
  memoryMiB: 143771
  driver: "580.178.04"
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: decode.nvidia-h200
spec:
  class: decode
  gpuModel: NVIDIA-H200
  memoryMiB: 2315
  source:
    command: built-in decode:layers=16,width=2048,context=1024,tokens=8,precision=f16
    driver: "580.178.04"
    date: "2026-12-25T09:16:26Z"
  request:
    serviceMs: 9.2863:162 9.4378:2
    backToBackMs: 9.2723:322
    workMs:
      base: 9.096
      slope: 0.0
    segments:
      base: 8.0
      slope: 0.0
    longestShare: 0.13
    launchShare: 0.0
  wakeUp:
    extraMs: 0.0738
    halfAfterMs: 2.0
    launchShare: 0.75
  corrections:
  - rate: 20
    metric: Response
    percentile: p95
    factor: 0.984
  - rate: 20
    metric: Response
    percentile: p99
    factor: 0.869
    short: true
  solo:
  - rate: 20
    requests: 164
    p50Ms: 9.366
    p99Ms: 17.385
  - rate: max
    requests: 322
    p50Ms: 9.264
    p99Ms: 9.386
  measuredDF: 2.32 to 8.08
  mixes:
  - rate: 20
    beside: gemm8k@max
    df: 8.08
  - rate: 20
    beside: search@100 search@100 decode@20
    df: 2.75
  - rate: 20
    beside: search@100 search@100 decode@20
    df: 2.33
  - rate: 20
    beside: fft@200 search@100
    df: 2.32
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: fft.nvidia-h200
spec:
  class: fft
  gpuModel: NVIDIA-H200
  memoryMiB: 790
  source:
    command: built-in fft:size=4096,precision=f32
    driver: "580.178.04"
    date: "2026-12-25T09:16:26Z"
  request:
    serviceMs: >-
      0.209:19 0.2127:23 0.2168:37 0.2215:116 0.2255:278 0.23:272 0.2344:204
      0.2392:191 0.2439:149 0.249:137 0.2544:92 0.2588:63 0.2636:28 0.27:24 0.275:12 0.2863:2
      0.2976:1 0.3095:1 0.321:1
    backToBackMs: >-
      0.2095:2 0.2135:14 0.2174:393 0.2215:8226 0.2249:3802 0.2294:710 0.234:124
      0.2386:38 0.2442:13 0.248:9 0.2539:8 0.259:1 0.2645:11 0.2697:8 0.276:2 0.282:1
      0.317:1
    workMs:
      base: 0.2108
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.48
  wakeUp:
    extraMs: 0.0368
    halfAfterMs: 2.0
    launchShare: 0.56
  solo:
  - rate: 200
    requests: 1650
    p50Ms: 0.26
    p99Ms: 0.453
  - rate: max
    requests: 13363
    p50Ms: 0.223
    p99Ms: 0.234
  measuredDF: 6.35 to 22.2
  mixes:
  - rate: 200
    beside: gemm8k@max
    df: 22.24
  - rate: 200
    beside: gemm@max
    df: 15.29
  - rate: 200
    beside: search@100 gemm@max
    df: 14.95
  - rate: 200
    beside: search@100 decode@20
    df: 6.35
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: gemm.nvidia-h200
spec:
  class: gemm
  gpuModel: NVIDIA-H200
  memoryMiB: 784
  source:
    command: built-in gemm:size=4096,precision=f32
    driver: "580.178.04"
    date: "2026-12-25T09:16:26Z"
  request:
    serviceMs: 2.7037:890 2.7374:198 2.7893:22 2.833:1
    workMs:
      base: 2.7352
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  solo:
  - rate: max
    requests: 1111
    p50Ms: 2.704
    p99Ms: 2.789
  measuredDF: 1.36 to 1.62
  mixes:
  - rate: max
    beside: fft@200 search@100
    df: 1.62
  - rate: max
    beside: search@100
    df: 1.49
  - rate: max
    beside: fft@200
    df: 1.36
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: gemm8k.nvidia-h200
spec:
  class: gemm8k
  gpuModel: NVIDIA-H200
  memoryMiB: 1359
  source:
    command: built-in gemm:size=8192,precision=f32
    driver: "580.178.04"
    date: "2026-12-25T09:16:26Z"
  request:
    serviceMs: 21.6076:367 21.7785:2
    workMs:
      base: 21.976
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  solo:
  - rate: max
    requests: 369
    p50Ms: 21.618
    p99Ms: 21.75
  measuredDF: 1.28 to 1.76
  mixes:
  - rate: max
    beside: decode@20
    df: 1.76
  - rate: max
    beside: fft@200
    df: 1.28
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: search.nvidia-h200
spec:
  class: search
  gpuModel: NVIDIA-H200
  memoryMiB: 1996
  source:
    command: built-in search:corpus=1000000,dimensions=768,k=10,precision=f16
    driver: "580.178.04"
    date: "2026-12-25T09:16:26Z"
  request:
    serviceMs: >-
      0.4105:90 0.4192:117 0.4277:166 0.436:153 0.4445:104 0.4538:75 0.4625:41
      0.4719:26 0.4824:13 0.4905:7 0.506:1 0.5185:2 0.5403:1
    backToBackMs: >-
      0.413:1551 0.4178:5021 0.4262:373 0.4348:92 0.444:44 0.4539:18 0.461:17
      0.4715:12 0.482:3 0.493:4 0.502:3 0.5107:3
    workMs:
      base: 0.3989
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.54
  wakeUp:
    extraMs: 0.0721
    halfAfterMs: 4.0
    launchShare: 0.57
  solo:
  - rate: 100
    requests: 796
    p50Ms: 0.486
    p99Ms: 0.803
  - rate: max
    requests: 7141
    p50Ms: 0.417
    p99Ms: 0.446
  measuredDF: 3.52 to 6.68
  mixes:
  - rate: 100
    beside: search@100 decode@20 decode@20
    df: 6.68
  - rate: 100
    beside: fft@200 gemm@max
    df: 6.62
  - rate: 100
    beside: search@100 decode@20 decode@20
    df: 5.66
  - rate: 100
    beside: gemm@max
    df: 5.35
  - rate: 100
    beside: fft@200 decode@20
    df: 3.52
