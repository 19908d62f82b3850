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
  name: bf16-8k.nvidia-h200
spec:
  class: bf16-8k
  gpuModel: NVIDIA-H200
  source:
    driver: "580.178.04"
  request:
    serviceMs: >-
      1.4281:27 1.4492:50 1.4777:77 1.5072:124 1.5364:106 1.5664:78 1.5972:35
      1.6337:16 1.6656:10 1.7013:6 1.74:3 1.7507:1
    workMs:
      base: 1.37
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.63
  wakeUp:
    extraMs: 0.3025
    halfAfterMs: 5.0
    launchShare: 0.56
  solo:
  - rate: 50
    requests: 533
    p50Ms: 1.771
    p99Ms: 3.265
  measuredDF: 0.96 to 4.88
  mixes:
  - rate: 50
    beside: decode@25 decode@25 encoder@100 fft@max train@max
    df: 4.88
  - rate: 50
    beside: bf16-8k@50 decode@25 decode@25 fft@200 gemm4k@max
    df: 4.39
  - rate: 50
    beside: bf16-8k@50 decode@25 decode@25 fft@200 gemm4k@max
    df: 4.15
  - rate: 50
    beside: gemm4k@50 gemm4k@50 gemm4k@max
    df: 3.89
  - rate: 50
    beside: encoder@100 decode@max gemm8k@max
    df: 3.88
  - rate: 50
    beside: bf16-8k@50 bf16-8k@50 bf16-8k@50 fft@60 gemm4k@50
    df: 3.63
  - rate: 50
    beside: bf16-8k@50 bf16-8k@50 bf16-8k@50 fft@60 gemm4k@50
    df: 3.08
  - rate: 50
    beside: decode@25 gemm4k@max
    df: 2.52
  - rate: 50
    beside: decode@max gemm4k@max
    df: 2.39
  - rate: 50
    beside: bf16-8k@50 bf16-8k@50 bf16-8k@50 fft@60 gemm4k@50
    df: 2.2
  - rate: 50
    beside: encoder@100 gemm4k@max
    df: 2.18
  - rate: 50
    beside: bf16-8k@50 bf16-8k@50 bf16-8k@50 fft@60 gemm4k@50
    df: 2.12
  - rate: 50
    beside: gemm4k@50
    df: 1.29
  - rate: 50
    beside: resnet-eager@30 resnet-eager@30
    df: 1.09
  - rate: 50
    beside: decode@25
    df: 1.0
  - rate: 50
    beside: fft@60 fft@60
    df: 0.96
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
  source:
    driver: "580.178.04"
  request:
    serviceMs: 6.6248:75 6.7466:126 6.8718:36 7.0057:9 7.1185:3
    backToBackMs: 6.6259:123 6.7417:285 6.8701:36 6.9615:2
    workMs:
      base: 6.4103
      slope: 0.0
    segments:
      base: 9.0
      slope: 0.0
    longestShare: 0.13
    launchShare: 0.0
  wakeUp:
    extraMs: 0.2519
    halfAfterMs: 5.0
    launchShare: 0.37
  solo:
  - rate: 25
    requests: 249
    p50Ms: 6.973
    p99Ms: 16.588
  - rate: max
    requests: 446
    p50Ms: 6.727
    p99Ms: 6.94
  measuredDF: 1.08 to 13.4
  mixes:
  - rate: 25
    beside: encoder@100 fft@60 gemm8k@max
    df: 13.41
  - rate: max
    beside: decode@25 encoder@100 fft@60 gemm4k@50 train@max
    df: 8.2
  - rate: 25
    beside: bf16-8k@50 gemm4k@max
    df: 5.96
  - rate: 25
    beside: fft@60 resnet-eager@30 gemm4k@max
    df: 5.91
  - rate: max
    beside: bf16-8k@50 encoder@100 gemm8k@max
    df: 5.72
  - rate: 25
    beside: encoder@100 gemm4k@50 gemm4k@50 fft@max
    df: 4.53
  - rate: max
    beside: bf16-8k@50 gemm4k@max
    df: 4.09
  - rate: max
    beside: encoder@100 gemm4k@50 resnet-eager@30
    df: 3.07
  - rate: 25
    beside: gemm4k@50 gemm4k@50
    df: 2.01
  - rate: 25
    beside: bf16-8k@50
    df: 1.08
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: encoder.nvidia-h200
spec:
  class: encoder
  gpuModel: NVIDIA-H200
  source:
    driver: "580.178.04"
  request:
    serviceMs: >-
      0.6812:150 0.6909:109 0.7054:143 0.7186:175 0.733:142 0.7481:82 0.7622:58
      0.7791:36 0.7928:19 0.8108:8 0.8231:5 0.8416:6 0.8619:2 0.8728:1 0.8906:1 0.9216:1
      0.9539:1 1.0971:1 2.6284:1
    workMs:
      base: 0.6468
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.4
  wakeUp:
    extraMs: 0.1972
    halfAfterMs: 4.0
    launchShare: 0.24
  solo:
  - rate: 100
    requests: 941
    p50Ms: 0.869
    p99Ms: 1.48
  measuredDF: 1.33 to 19.2
  mixes:
  - rate: 100
    beside: decode@25 fft@60 gemm4k@50 decode@max train@max
    df: 19.17
  - rate: 100
    beside: bf16-8k@50 decode@25 decode@25 fft@max train@max
    df: 14.98
  - rate: 100
    beside: bf16-8k@50 decode@max gemm8k@max
    df: 12.07
  - rate: 100
    beside: decode@25 fft@60 gemm8k@max
    df: 7.6
  - rate: 100
    beside: decode@25 gemm4k@50 gemm4k@50 fft@max
    df: 6.39
  - rate: 100
    beside: gemm4k@50 resnet-eager@30 decode@max
    df: 4.29
  - rate: 100
    beside: bf16-8k@50 gemm4k@max
    df: 4.09
  - rate: 100
    beside: encoder@100 fft@60 resnet-eager@30
    df: 1.56
  - rate: 100
    beside: encoder@100 fft@60 resnet-eager@30
    df: 1.33
  - rate: 100
    beside: resnet-eager@30 resnet-eager@30
    df: 1.33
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
  source:
    driver: "580.178.04"
  request:
    serviceMs: >-
      0.2242:184 0.2302:39 0.2345:39 0.2396:54 0.2444:57 0.249:77 0.254:84 0.259:119
      0.2645:94 0.2701:115 0.2751:112 0.2807:125 0.2867:122 0.2921:128 0.2982:139
      0.3042:100 0.31:115 0.3168:93 0.3229:111 0.3298:99 0.3362:77 0.3429:65 0.3499:63
      0.3571:50 0.3643:43 0.3719:47 0.3793:27 0.3859:40 0.3948:30 0.402:24 0.4107:27
      0.4183:17 0.4264:20 0.4365:11 0.4466:10 0.4556:3 0.4644:3 0.4698:6 0.4794:1 0.4918:3
      0.5014:7 0.5144:2 0.5185:2 0.5517:3 0.5788:2 0.5982:1 0.6385:1
    backToBackMs: >-
      0.224:1 0.2313:686 0.2343:1998 0.2391:1697 0.244:2081 0.2489:1964 0.2539:1193
      0.2589:803 0.264:631 0.2696:246 0.2754:170 0.281:141 0.2863:86 0.2924:56 0.2985:37
      0.3046:46 0.3101:28 0.3161:14 0.3231:16 0.3286:10 0.3357:6 0.343:2 0.349:2
      0.356:1 0.362:1 0.371:1 0.388:2 0.403:4 0.4205:2 0.424:1 0.439:1 0.4455:2 0.453:1
      0.464:2 0.468:1 0.4815:2 0.5035:2 0.513:1 0.536:1
    workMs:
      base: 0.2091
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.53
  wakeUp:
    extraMs: 0.3115
    halfAfterMs: 5.0
    launchShare: 0.51
  corrections:
  - rate: 200
    metric: Response
    percentile: p95
    factor: 0.974
  - rate: 60
    metric: Response
    percentile: p95
    factor: 0.967
  solo:
  - rate: 200
    requests: 1996
    p50Ms: 0.422
    p99Ms: 0.713
  - rate: 60
    requests: 595
    p50Ms: 0.551
    p99Ms: 0.732
  - rate: max
    requests: 11939
    p50Ms: 0.245
    p99Ms: 0.306
  measuredDF: 1.21 to 69.2
  mixes:
  - rate: 200
    beside: bf16-8k@50 bf16-8k@50 decode@25 decode@25 gemm4k@max
    df: 69.18
  - rate: 200
    beside: fft@200 fft@60 gemm4k@50 train@max
    df: 35.58
  - rate: 200
    beside: fft@200 fft@60 gemm4k@50 train@max
    df: 33.47
  - rate: 60
    beside: decode@25 gemm8k@max train@max
    df: 26.2
  - rate: max
    beside: bf16-8k@50 decode@25 decode@25 encoder@100 train@max
    df: 22.45
  - rate: 60
    beside: decode@25 encoder@100 gemm4k@50 decode@max train@max
    df: 20.97
  - rate: 200
    beside: fft@60 fft@max gemm8k@max
    df: 20.74
  - rate: 60
    beside: decode@25 gemm4k@max gemm8k@max
    df: 15.67
  - rate: max
    beside: decode@25 encoder@100 gemm4k@50 gemm4k@50
    df: 14.32
  - rate: 60
    beside: fft@60 gemm4k@max gemm8k@max
    df: 13.05
  - rate: 60
    beside: fft@60 gemm4k@max gemm8k@max
    df: 12.81
  - rate: 60
    beside: decode@25 encoder@100 gemm8k@max
    df: 11.08
  - rate: max
    beside: fft@200 fft@60 gemm8k@max
    df: 10.93
  - rate: 60
    beside: fft@200 fft@200 gemm4k@50 train@max
    df: 9.98
  - rate: 60
    beside: fft@200 fft@max gemm8k@max
    df: 9.81
  - rate: max
    beside: gemm4k@max
    df: 8.63
  - rate: max
    beside: gemm8k@max
    df: 8.63
  - rate: 60
    beside: bf16-8k@50 bf16-8k@50 bf16-8k@50 bf16-8k@50 gemm4k@50
    df: 7.11
  - rate: 60
    beside: decode@25 resnet-eager@30 gemm4k@max
    df: 6.94
  - rate: 60
    beside: gemm8k@max
    df: 5.96
  - rate: 60
    beside: bf16-8k@50 fft@60
    df: 2.64
  - rate: 60
    beside: bf16-8k@50 fft@60
    df: 2.5
  - rate: max
    beside: fft@200
    df: 2.33
  - rate: 60
    beside: encoder@100 encoder@100 resnet-eager@30
    df: 2.31
  - rate: 200
    beside: fft@max
    df: 1.83
  - rate: 60
    beside: fft@60 resnet-eager@30
    df: 1.36
  - rate: 60
    beside: fft@60 resnet-eager@30
    df: 1.21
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
  name: gemm4k.nvidia-h200
spec:
  class: gemm4k
  gpuModel: NVIDIA-H200
  source:
    driver: "580.178.04"
  request:
    serviceMs: 2.7369:42 2.8078:57 2.8598:183 2.9095:132 2.9699:54 3.0235:6 3.0968:4
    backToBackMs: 2.745:528 2.7999:336 2.8535:147 2.906:49 2.9741:12 3.02:1 3.09:1
    workMs:
      base: 2.7348
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.51
  wakeUp:
    extraMs: 0.2636
    halfAfterMs: 4.0
    launchShare: 0.54
  solo:
  - rate: 50
    requests: 478
    p50Ms: 3.112
    p99Ms: 6.143
  - rate: max
    requests: 1074
    p50Ms: 2.776
    p99Ms: 2.957
  measuredDF: 1.27 to 8.45
  mixes:
  - rate: 50
    beside: decode@25 encoder@100 fft@60 decode@max train@max
    df: 8.45
  - rate: 50
    beside: bf16-8k@50 gemm4k@50 gemm4k@max
    df: 5.71
  - rate: 50
    beside: bf16-8k@50 gemm4k@50 gemm4k@max
    df: 4.9
  - rate: 50
    beside: fft@200 fft@200 fft@60 train@max
    df: 4.54
  - rate: max
    beside: bf16-8k@50 bf16-8k@50 decode@25 decode@25 fft@200
    df: 4.11
  - rate: 50
    beside: decode@25 encoder@100 gemm4k@50 fft@max
    df: 4.09
  - rate: max
    beside: bf16-8k@50 gemm4k@50 gemm4k@50
    df: 3.63
  - rate: 50
    beside: decode@25 encoder@100 gemm4k@50 fft@max
    df: 3.63
  - rate: max
    beside: decode@25 fft@60 gemm8k@max
    df: 3.47
  - rate: max
    beside: fft@60 fft@60 gemm8k@max
    df: 2.94
  - rate: 50
    beside: encoder@100 resnet-eager@30 decode@max
    df: 2.8
  - rate: max
    beside: bf16-8k@50 decode@max
    df: 2.71
  - rate: max
    beside: bf16-8k@50 decode@25
    df: 2.43
  - rate: 50
    beside: decode@25 gemm4k@50
    df: 2.41
  - rate: 50
    beside: bf16-8k@50 bf16-8k@50 bf16-8k@50 bf16-8k@50 fft@60
    df: 2.27
  - rate: max
    beside: decode@25 fft@60 resnet-eager@30
    df: 2.2
  - rate: max
    beside: bf16-8k@50 encoder@100
    df: 2.09
  - rate: 50
    beside: decode@25 gemm4k@50
    df: 1.9
  - rate: max
    beside: fft@max
    df: 1.28
  - rate: 50
    beside: bf16-8k@50
    df: 1.27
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
  source:
    driver: "580.178.04"
  request:
    serviceMs: 21.6566:41 21.8808:96 22.36:1
    workMs:
      base: 21.9641
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  solo:
  - rate: max
    requests: 138
    p50Ms: 21.859
    p99Ms: 21.996
  measuredDF: 1.12 to 2.79
  mixes:
  - rate: max
    beside: decode@25 fft@60 train@max
    df: 2.79
  - rate: max
    beside: decode@25 fft@60 gemm4k@max
    df: 2.45
  - rate: max
    beside: bf16-8k@50 encoder@100 decode@max
    df: 2.22
  - rate: max
    beside: fft@60 fft@60 gemm4k@max
    df: 2.06
  - rate: max
    beside: decode@25 encoder@100 fft@60
    df: 1.87
  - rate: max
    beside: fft@200 fft@60 fft@max
    df: 1.5
  - rate: max
    beside: fft@max
    df: 1.29
  - rate: max
    beside: fft@60
    df: 1.12
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: resnet-eager.nvidia-h200
spec:
  class: resnet-eager
  gpuModel: NVIDIA-H200
  source:
    driver: "580.178.04"
  request:
    serviceMs: >-
      5.148:6 5.2169:2 5.3094:6 5.3959:6 5.5558:2 5.6057:2 5.7572:3 5.9194:1 6.013:1
      6.1064:5 6.245:1 6.3051:3 6.5055:1 6.6167:1 6.7712:3 6.8945:8 7.0298:14 7.1698:14
      7.3222:12 7.4716:11 7.6042:7 7.7778:14 7.9378:4 8.0669:9 8.2458:10 8.4011:16
      8.5825:20 8.7547:24 8.94:21 9.125:23 9.2751:11 9.4571:8 9.6713:9 9.9217:2 10.066:5
      10.2852:5 10.5307:3 10.7534:2 10.9493:1 11.05:1 11.3613:2 11.5188:4 11.814:3
      12.0079:1 12.707:1 13.3157:2 13.6637:2 13.914:1 14.2528:2 14.324:1
    workMs:
      base: 1.198
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    segmentsDoubt: 2.0
    longestShare: 0.4
    launchShare: 1.0
  wakeUp:
    extraMs: 1.1643
    halfAfterMs: 15.0
    launchShare: 0.88
  solo:
  - rate: 30
    requests: 316
    p50Ms: 9.526
    p99Ms: 25.187
  measuredDF: 0.73 to 1.36
  mixes:
  - rate: 30
    beside: decode@25 fft@60 gemm4k@max
    df: 1.36
  - rate: 30
    beside: encoder@100 encoder@100 fft@60
    df: 1.27
  - rate: 30
    beside: encoder@100 gemm4k@50 decode@max
    df: 1.2
  - rate: 30
    beside: fft@60 fft@60
    df: 1.16
  - rate: 30
    beside: encoder@100 resnet-eager@30
    df: 0.88
  - rate: 30
    beside: encoder@100 resnet-eager@30
    df: 0.83
  - rate: 30
    beside: bf16-8k@50 resnet-eager@30
    df: 0.76
  - rate: 30
    beside: bf16-8k@50 resnet-eager@30
    df: 0.73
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
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  labels:
    tailgate.dev/shipped: "true"
  name: train.nvidia-h200
spec:
  class: train
  gpuModel: NVIDIA-H200
  source:
    driver: "580.178.04"
  request:
    serviceMs: >-
      29.6887:20 30.2452:5 31.0177:4 31.5694:5 32.261:5 32.7067:6 33.4369:8 34.1868:5
      34.9135:6 35.5155:6 36.1622:6 36.778:3 37.7865:4 39.4227:3 40.206:2 41.4555:2
    workMs:
      base: 29.8882
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.97
  solo:
  - rate: max
    requests: 90
    p50Ms: 33.061
    p99Ms: 41.316
  measuredDF: 1.52 to 2.24
  mixes:
  - rate: max
    beside: decode@25 encoder@100 fft@60 gemm4k@50 decode@max
    df: 2.24
  - rate: max
    beside: bf16-8k@50 decode@25 decode@25 encoder@100 fft@max
    df: 2.09
  - rate: max
    beside: decode@25 fft@60 gemm8k@max
    df: 2.01
  - rate: max
    beside: fft@200 fft@200 fft@60 gemm4k@50
    df: 1.52
