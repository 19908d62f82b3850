# The training loop of captures/h200, as `tailgate fit` made it, under a class that no workload of yours has.
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  name: example-train.nvidia-h200
spec:
  class: example-train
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
