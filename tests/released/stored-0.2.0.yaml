# The binary of release 0.2.0 wrote these: the profiles with `fit`, and the rest as a server and an agent.
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  annotations:
    tailgate.dev/details: "{\"contention\":{\"memory\":{\"slowdown\":1.395,\"pressure\":0.59},\"arithmetic\":{\"slowdown\":1.278,\"pressure\":1.01}}}"
  name: bf.nvidia-h200-mps-2
spec:
  class: bf
  gpuModel: NVIDIA-H200-MPS-2
  memoryMiB: 727
  source:
    command: built-in gemm:size=8192,precision=bf16
    driver: "580.178.04"
    date: "2026-12-30T11:53:37Z"
  request:
    serviceMs: 2.4568:114 2.4843:2029 2.5242:1759 2.5712:84 2.6187:4
    workMs:
      base: 0.0
      slope: 1.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  solo:
  - rate: max
    requests: 3990
    p50Ms: 2.501
    p99Ms: 2.571
  measuredDF: 1 to 1.17
  mixes:
  - rate: max
    beside: chat@50
    df: 1.17
  - rate: max
    beside: embed@200
    df: 1.0
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  annotations:
    tailgate.dev/details: "{\"defaultRate\":14,\"prefillWithDecode\":true,\"corrections\":[{\"rate\":28,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":1.087},{\"rate\":28,\"metric\":\"TimeToFirstToken\",\"percentile\":\"p99\",\"factor\":1.582},{\"rate\":56,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":1.061},{\"rate\":56,\"metric\":\"TimeToFirstToken\",\"percentile\":\"p99\",\"factor\":1.869},{\"rate\":56,\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p50\",\"factor\":0.941},{\"rate\":110,\"metric\":\"Response\",\"percentile\":\"p95\",\"factor\":3.938},{\"rate\":110,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":4.0},{\"rate\":110,\"metric\":\"TimeToFirstToken\",\"percentile\":\"p95\",\"factor\":2.614},{\"rate\":110,\"metric\":\"TimeToFirstToken\",\"percentile\":\"p99\",\"factor\":3.385},{\"rate\":110,\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p95\",\"factor\":5.894},{\"rate\":110,\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p99\",\"factor\":10.605},{\"rate\":14,\"metric\":\"TimeToFirstToken\",\"percentile\":\"p99\",\"factor\":0.77}],\"commandDigest\":\"5d4f0a1b2c3d4e5f\"}"
  name: llm.nvidia-h200
spec:
  class: llm
  gpuModel: NVIDIA-H200
  memoryMiB: 7679
  source:
    command: >-
      sh -c transformers *** --continuous-batching --cb-use-cuda-graph
      --cb-max-memory-percent *** --device *** --host *** --port {port} --log-level ***
    image: llm:1
    driver: "580.178.04"
    date: "2026-12-29T03:47:49Z"
  request:
    serviceMs: >-
      10.587:15 10.7296:8 10.925:17 11.119:14 11.3513:18 11.5981:11 11.8157:13
      12.0568:9 12.3139:3 12.4893:1 13.0754:2 13.4045:1 30.0789:1 31.4349:1
    backToBackMs: >-
      10.799:1 10.925:3 11.1408:9 11.4095:4 11.6149:9 11.8605:4 12.0045:4 12.517:3
      12.731:2 90.035:1
    workMs:
      base: 8.2847
      slope: 0.0
    segments:
      base: 9.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  stream:
    tokens: 1:1 4:314 6:279 8:325 12:296
    token:
      serviceMs: >-
        9.1802:5 9.3326:80 9.5052:197 9.676:199 9.8813:148 10.0646:118 10.2726:106
        10.4576:38 10.6515:2 10.8995:2 11.507:2 12.073:1
      workMs:
        base: 8.2775
        slope: 0.0
      segments:
        base: 8.0
        slope: 0.0
      longestShare: 1.0
      launchShare: 0.0
  batching:
    width: 16
    growth: 0.035
  overheadMs: 1.722
  wakeUp:
    extraMs: 0.8001
    halfAfterMs: 7.0
    launchShare: 0.0
  solo:
  - rate: 14
    requests: 385
    p50Ms: 81.217
    p99Ms: 149.871
  - rate: 110
    requests: 444
    p50Ms: 162.863
    p99Ms: 1460.518
  - rate: 56
    requests: 227
    p50Ms: 96.889
    p99Ms: 216.204
  - rate: 28
    requests: 119
    p50Ms: 92.643
    p99Ms: 220.22
  - rate: max
    requests: 40
    p50Ms: 62.359
    p99Ms: 148.863
  measuredDF: 1.15 to 3.44
  mixes:
  - rate: 14
    beside: speech@20 rerank@50 lora@max
    df: 3.44
  - rate: 14
    beside: rerank@50 lora@max
    df: 2.91
  - rate: 14
    beside: speech@20 rerank@50
    df: 1.42
  - rate: 14
    beside: speech@20
    df: 1.2
  - rate: 14
    beside: rerank@50
    df: 1.15
---
apiVersion: tailgate.dev/v1alpha1
kind: GpuProfile
metadata:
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
  annotations:
    tailgate.dev/details: "{\"busyShare\":0.67}"
  name: lora.nvidia-h200
spec:
  class: lora
  gpuModel: NVIDIA-H200
  memoryMiB: 10130
  source:
    command: python3 lora.py
    driver: "580.178.04"
    date: "2026-12-26T09:13:22Z"
  batch: true
  request:
    serviceMs: >-
      0.0933:79 0.0958:2 0.0983:1 0.1013:7 0.1031:14 0.1058:2 0.1073:3 0.1093:1
      0.1118:2 0.1133:2 0.1173:1 0.1262:10 0.1293:1 0.1309:7 0.1333:1 0.1423:11 0.3443:1
      0.4983:1 0.5293:1 0.5843:2 0.8919:7 0.9393:1 1.0048:2 1.0543:1 1.0728:2 1.1353:1
      1.4643:1 1.5533:1 1.7063:2 1.7713:1 1.8083:1 1.8443:2 1.8663:2 1.9896:3 2.0183:1
      2.113:3 2.1553:1 3.2423:1 3.9573:2 4.0193:1 5.5623:1 5.6333:1 7.1583:1 7.9723:1
      9.1433:1 51.1385:5 52.2753:2 52.9313:12
    workMs:
      base: -0.0933
      slope: 1.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  annotations:
    tailgate.dev/details: "{\"defaultRate\":10,\"corrections\":[{\"rate\":16,\"metric\":\"Response\",\"percentile\":\"p50\",\"factor\":1.08},{\"rate\":16,\"metric\":\"Response\",\"percentile\":\"p95\",\"factor\":1.133},{\"rate\":16,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":1.176},{\"rate\":32,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":1.048},{\"rate\":10,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":0.813,\"short\":true}]}"
  name: detect.nvidia-h200
spec:
  class: detect
  gpuModel: NVIDIA-H200
  memoryMiB: 7203
  source:
    command: python3 serve.py *** {port}
    driver: "580.178.04"
    date: "2026-12-26T09:13:22Z"
  request:
    serviceMs: >-
      10.409:1 10.727:1 10.855:1 11.134:1 11.3458:4 11.838:3 12.134:2 12.319:1
      12.5287:3 12.8143:3 13.0803:8 13.334:3 13.6388:9 13.8445:8 14.1414:8 14.4965:6 14.677:8
      14.9906:5 15.3248:6 15.6424:11 16.046:8 16.3328:12 16.567:8 16.9317:11 17.273:7
      17.7141:8 18.0047:12 18.3062:6 18.686:4 19.1633:4 19.5046:5 19.8125:2 20.345:1
      21.1645:2 21.828:1 22.794:1 23.136:1 26.01:1 27.661:1
    backToBackMs: >-
      11.786:1 12.282:1 12.5654:9 12.815:6 13.0318:11 13.3537:9 13.573:10 13.889:6
      14.0803:7 14.4475:6 14.7402:16 15.0032:13 15.2903:8 15.6378:6 15.9895:11 16.3023:7
      16.6281:16 17.005:5 17.2964:11 17.688:7 17.8854:5 18.3235:6 18.709:8 19.456:2
      23.123:1 24.2357:3
    workMs:
      base: -4.4594
      slope: 0.5059
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.74
  wakeUp:
    extraMs: 0.0
    halfAfterMs: 1.0
    launchShare: 0.0
  widening: 3.41
  solo:
  - rate: 10
    requests: 133
    p50Ms: 16.373
    p99Ms: 29.595
  - rate: 32
    requests: 210
    p50Ms: 22.444
    p99Ms: 84.394
  - rate: 16
    requests: 126
    p50Ms: 20.711
    p99Ms: 63.487
  - rate: max
    requests: 191
    p50Ms: 15.189
    p99Ms: 24.094
  measuredDF: 0.94 to 5.38
  mixes:
  - rate: 10
    beside: route@100 rerank@30 llm@8 lora@max
    df: 5.38
  - rate: 10
    beside: llm@8
    df: 1.95
  - rate: 10
    beside: lora@max
    df: 1.56
  - rate: 10
    beside: route@100
    df: 1.5
  - rate: 10
    beside: route@100 rerank@30 llm@8
    df: 1.31
  - rate: 10
    beside: rerank@30
    df: 0.94
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  annotations:
    tailgate.dev/details: "{\"corrections\":[{\"rate\":100,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":1.018}]}"
  name: search.nvidia-h200
spec:
  class: search
  gpuModel: NVIDIA-H200
  memoryMiB: 1996
  source:
    command: built-in search:corpus=1000000,dimensions=768,k=10,precision=f16
    driver: "580.178.04"
    date: "2026-12-29T03:21:19Z"
  request:
    serviceMs: >-
      0.4103:166 0.4186:171 0.4273:119 0.4353:84 0.4439:56 0.4532:35 0.4631:21
      0.4717:9 0.4801:3 0.519:1
    backToBackMs: >-
      0.4128:4135 0.4166:2882 0.4261:153 0.4354:15 0.458:1 0.464:2 0.472:1 0.4882:5
      0.511:1 1.357:1
    workMs:
      base: 0.399
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.58
  wakeUp:
    extraMs: 0.0633
    halfAfterMs: 5.0
    launchShare: 0.59
  solo:
  - rate: 100
    requests: 665
    p50Ms: 0.466
    p99Ms: 0.858
  - rate: max
    requests: 7196
    p50Ms: 0.414
    p99Ms: 0.427
  measuredDF: 1.66 to 7.99
  mixes:
  - rate: 100
    beside: eager@12 sentences@25 epochs@max
    df: 7.99
  - rate: 100
    beside: epochs@max
    df: 6.48
  - rate: 100
    beside: eager@12 sentences@25
    df: 1.66
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  annotations:
    tailgate.dev/details: "{\"contention\":{\"memory\":{\"slowdown\":1.382,\"pressure\":0.68},\"arithmetic\":{\"slowdown\":1.101,\"pressure\":0.8}}}"
  name: fft.nvidia-h200-mps-2
spec:
  class: fft
  gpuModel: NVIDIA-H200-MPS-2
  memoryMiB: 541
  source:
    command: built-in fft:size=4096,precision=f32
    driver: "580.178.04"
    date: "2026-12-30T11:53:37Z"
  request:
    serviceMs: >-
      0.33:2116 0.336:5712 0.3424:2169 0.3496:918 0.3566:517 0.3635:206 0.3704:68
      0.3785:25 0.3865:14 0.3935:7 0.4101:3 0.431:1 0.5113:1 0.6002:1
    backToBackMs: >-
      0.3316:11450 0.3343:17127 0.3419:960 0.3493:162 0.3559:37 0.3644:17 0.3713:24
      0.3796:21 0.3853:11 0.3934:8 0.401:3 0.413:1 0.415:1 0.4375:2 0.744:1
    workMs:
      base: 0.0
      slope: 1.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  wakeUp:
    extraMs: 0.0311
    halfAfterMs: 1.0
    launchShare: 0.6
  solo:
  - rate: 1200
    requests: 11758
    p50Ms: 0.365
    p99Ms: 1.222
  - rate: max
    requests: 29825
    p50Ms: 0.333
    p99Ms: 0.346
  measuredDF: 1 to 1.04
  mixes:
  - rate: max
    beside: chat@50
    df: 1.04
  - rate: max
    beside: embed@200
    df: 1.03
  - rate: 1200
    beside: embed@200
    df: 1.0
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  annotations:
    tailgate.dev/details: "{\"defaultRate\":50,\"batchTimerMs\":2.355,\"corrections\":[{\"rate\":100,\"metric\":\"Response\",\"percentile\":\"p50\",\"factor\":1.024},{\"rate\":400,\"metric\":\"Response\",\"percentile\":\"p95\",\"factor\":0.92},{\"rate\":400,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":0.962}],\"commandDigest\":\"5d4f0a1b2c3d4e5f\"}"
  name: rerank.nvidia-h200
spec:
  class: rerank
  gpuModel: NVIDIA-H200
  memoryMiB: 4738
  source:
    command: python3 serve.py *** {port}
    image: rerank:1
    driver: "580.178.04"
    date: "2026-12-29T03:47:49Z"
  request:
    serviceMs: >-
      6.1184:22 6.2197:9 6.3898:4 6.4848:7 6.6319:6 6.7496:11 6.895:9 7.0152:11
      7.1585:5 7.3427:4 7.4584:10 7.615:4 7.7735:11 7.9195:15 8.0907:8 8.2216:7 8.4567:5
      8.5937:15 8.7565:12 8.9382:13 9.113:13 9.2898:14 9.4606:12 9.6929:14 9.8456:17
      10.0638:12 10.2783:7 10.4739:6 10.7038:3 10.9334:4 11.1741:6 11.3962:7 11.5705:5
      11.821:1 12.0639:3 12.3714:3 12.5487:5 13.1391:1 13.629:4 14.6362:1 15.0137:1
      15.5585:1 16.4062:1
    backToBackMs: >-
      7.4235:2 7.568:2 7.7909:17 7.9305:16 8.085:32 8.246:22 8.4331:45 8.5923:39
      8.7466:24 8.9516:15 9.1402:9 9.285:6 9.4543:3 9.6917:6 9.8665:2 10.1179:7 10.2616:10
      10.484:4 10.688:9 10.887:3 11.1777:7 11.3705:2 11.652:1 11.825:2 12.1167:3
      12.3345:2 12.7635:2 13.778:2
    workMs:
      base: -3.2969
      slope: 0.5202
    segments:
      base: 2.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.65
  batching:
    width: 8
    growth: 0.2
  overheadMs: 1.099
  wakeUp:
    extraMs: 2.1046
    halfAfterMs: 7.0
    launchShare: 0.0
  solo:
  - rate: 50
    requests: 1207
    p50Ms: 12.165
    p99Ms: 22.41
  - rate: 400
    requests: 1645
    p50Ms: 21.635
    p99Ms: 38.398
  - rate: 200
    requests: 817
    p50Ms: 15.44
    p99Ms: 29.029
  - rate: 100
    requests: 400
    p50Ms: 13.919
    p99Ms: 50.362
  - rate: max
    requests: 294
    p50Ms: 9.661
    p99Ms: 13.855
  measuredDF: 1.26 to 1.88
  mixes:
  - rate: 50
    beside: llm@14 lora@max
    df: 1.88
  - rate: 50
    beside: speech@20 llm@14 lora@max
    df: 1.88
  - rate: 50
    beside: speech@20 llm@14
    df: 1.38
  - rate: 50
    beside: llm@14
    df: 1.37
  - rate: 50
    beside: speech@20
    df: 1.26
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  annotations:
    tailgate.dev/details: "{\"defaultRate\":50,\"corrections\":[{\"rate\":\"max\",\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p50\",\"factor\":0.964},{\"rate\":\"max\",\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p95\",\"factor\":0.956},{\"rate\":\"max\",\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p99\",\"factor\":0.976},{\"rate\":100,\"metric\":\"Response\",\"percentile\":\"p50\",\"factor\":1.039},{\"rate\":100,\"metric\":\"Response\",\"percentile\":\"p95\",\"factor\":1.032},{\"rate\":100,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":1.02},{\"rate\":100,\"metric\":\"TimeToFirstToken\",\"percentile\":\"p50\",\"factor\":0.981},{\"rate\":100,\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p50\",\"factor\":1.056},{\"rate\":200,\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p50\",\"factor\":1.054},{\"rate\":200,\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p99\",\"factor\":0.979},{\"rate\":50,\"metric\":\"Response\",\"percentile\":\"p50\",\"factor\":1.034},{\"rate\":50,\"metric\":\"Response\",\"percentile\":\"p95\",\"factor\":1.032},{\"rate\":50,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":1.014},{\"rate\":50,\"metric\":\"TimeToFirstToken\",\"percentile\":\"p50\",\"factor\":0.973},{\"rate\":50,\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p50\",\"factor\":1.056}],\"contention\":{\"memory\":{\"slowdown\":1.544,\"pressure\":0.26},\"arithmetic\":{\"slowdown\":1.179,\"pressure\":0.37}}}"
  name: chat.nvidia-h200-mps-2
spec:
  class: chat
  gpuModel: NVIDIA-H200-MPS-2
  memoryMiB: 1091
  source:
    command: python3 chat.py --port {port}
    driver: "580.178.04"
    date: "2026-12-30T11:53:37Z"
  request:
    serviceMs: >-
      1.027:2 1.1239:1 1.2656:1 1.2842:4 1.3107:6 1.3402:3 1.3666:6 1.3815:4 1.419:6
      1.4491:9 1.4774:13 1.5096:3 1.5329:10 1.5716:8 1.601:6 1.6408:1 1.6658:1 1.7015:3
      1.7302:1 1.7526:1 1.8421:1 1.9426:1 2.0729:1
    backToBackMs: >-
      1.027:1 1.094:1 1.1325:2 1.193:1 1.2118:4 1.231:4 1.2589:7 1.2828:6 1.3113:3
      1.3365:11 1.3583:7 1.3896:13 1.4184:10 1.4493:7 1.4768:6 1.5059:7 1.5333:3 1.5745:2
      1.595:1 1.6245:2 1.675:1 1.69:2 1.723:1 1.888:1
    workMs:
      base: 0.0
      slope: 1.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  stream:
    tokens: 16:614 24:613 32:610
    token:
      serviceMs: >-
        0.914:2 0.929:2 0.948:3 0.9716:16 0.9926:27 1.0116:61 1.0314:100 1.0511:164
        1.0727:193 1.094:257 1.1173:254 1.1392:354 1.1618:358 1.1857:348 1.2091:408
        1.2339:363 1.2588:317 1.2834:269 1.309:270 1.3354:201 1.3628:169 1.3896:114 1.417:71
        1.4459:46 1.4771:28 1.5042:22 1.5381:9 1.5575:2 1.603:3 3.888:1
      workMs:
        base: 0.0
        slope: 1.0
      segments:
        base: 1.0
        slope: 0.0
      longestShare: 1.0
      launchShare: 0.0
  batching:
    width: 16
    growth: 0.01
    joinSingly: true
  overheadMs: 0.72
  wakeUp:
    extraMs: 0.6095
    halfAfterMs: 7.0
    launchShare: 0.0
  solo:
  - rate: 50
    requests: 506
    p50Ms: 35.353
    p99Ms: 57.475
  - rate: 200
    requests: 808
    p50Ms: 48.208
    p99Ms: 79.75
  - rate: 100
    requests: 420
    p50Ms: 39.205
    p99Ms: 61.046
  - rate: max
    requests: 103
    p50Ms: 28.475
    p99Ms: 40.164
  measuredDF: 0.85 to 1.1
  mixes:
  - rate: 50
    beside: fft@max
    df: 1.1
  - rate: 50
    beside: bf@max
    df: 1.01
  - rate: 50
    beside: embed@200
    df: 0.85
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "DegradationBudget", "metadata": {"name": "agent", "namespace": "default"}, "spec": {"action": "Hold", "maxDF": 10, "maxWait": "5m", "metric": "Response", "observe": {"histogram": "latency_seconds", "labels": {"path": "/a\"b"}, "unit": "Seconds", "window": "5s"}, "percentile": "p99", "rolloutOverlap": true, "selector": {"matchLabels": {"app": "agent"}}}, "status": {"conditions": [{"lastTransitionTime": "2027-01-02T18:44:25Z", "message": "Observed over the budget: agent.", "observedGeneration": 2, "reason": "ObservedOverBudget", "status": "False", "type": "Met"}], "observed": {"latency": "p99 99 ms", "message": "Observed over the budget: agent. Their GPUs take no new neighbours.", "overBudget": ["agent"], "reason": "OverBudget"}, "overBudget": 0, "pods": 1, "predicted": "p99 0.78 ms", "worstDF": "1.04"}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "DegradationBudget", "metadata": {"name": "agent", "namespace": "default"}, "spec": {"action": "Hold", "maxDF": 10, "maxWait": "5m", "metric": "Response", "percentile": "p99", "rolloutOverlap": true, "selector": {"matchLabels": {"app": "agent"}}}, "status": {"conditions": [{"lastTransitionTime": "2027-01-02T18:44:43Z", "message": "Every selected pod that has a node is predicted to be within the budget.", "observedGeneration": 2, "reason": "WithinBudget", "status": "True", "type": "Met"}], "observed": {"message": "Prometheus cannot be reached: Connection refused (os error 111). Verdicts stay as they were.", "overBudget": [], "reason": "Unavailable"}, "overBudget": 0, "pods": 1, "predicted": "p99 0.8 ms", "worstDF": "1.07"}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "DegradationBudget", "metadata": {"name": "agent", "namespace": "default"}, "spec": {"action": "Hold", "maxDF": 10, "maxWait": "5m", "metric": "Response", "observe": {"histogram": "latency_seconds_bucket\"}[5s])) #", "labels": {"path": "/a\"b"}, "unit": "Seconds", "window": "5s"}, "percentile": "p99", "rolloutOverlap": true, "selector": {"matchLabels": {"app": "agent"}}}, "status": {"conditions": [{"lastTransitionTime": "2027-01-02T18:44:20Z", "message": "Every selected pod that has a node is predicted to be within the budget.", "observedGeneration": 1, "reason": "WithinBudget", "status": "True", "type": "Met"}], "observed": {"message": "No selected pod has a node.", "overBudget": [], "reason": "NoData"}, "overBudget": 0, "pods": 1}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "DegradationBudget", "metadata": {"name": "agent", "namespace": "default"}, "spec": {"action": "Hold", "maxDF": 10, "maxWait": "5m", "metric": "Response", "observe": {"histogram": "latency_seconds", "labels": {"path": "/a\"b"}, "unit": "Seconds", "window": "5s"}, "percentile": "p99", "rolloutOverlap": true, "selector": {"matchLabels": {"app": "agent"}}}, "status": {"conditions": [{"lastTransitionTime": "2027-01-02T18:44:43Z", "message": "Every selected pod that has a node is predicted to be within the budget.", "observedGeneration": 2, "reason": "WithinBudget", "status": "True", "type": "Met"}], "observed": {"latency": "p99 0.99 ms", "message": "Observed within the budget: agent.", "overBudget": [], "reason": "WithinBudget"}, "overBudget": 0, "pods": 1, "predicted": "p99 0.8 ms", "worstDF": "1.07"}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuLedger", "metadata": {"name": "hami"}, "spec": {"claims": [{"pod": {"inputs": {"booking": {"memory": "4000Mi", "needs": "nvidia.com/gpumem", "never": ["GPU-hami-0"]}, "containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "gemm8k", "gpuMemory": "4000Mi", "rate": "max"}, "gpus": "1", "labels": {"app": "batch", "tailgate.dev/class": "gemm8k"}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 1]]}, "name": "batch", "uid": "2a45bab4-a371-45c2-aa39-914c185e2196", "written": "2027-01-02T18:43:22.481219773Z"}, "takers": ["2a45bab4-a371-45c2-aa39-914c185e2196"]}], "tenants": [{"inputs": {"booking": {"memory": "4000Mi", "needs": "nvidia.com/gpumem", "never": ["GPU-hami-0"]}, "containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "fft", "gpuMemory": "4000Mi", "rate": 200}, "devices": ["GPU-hami-2"], "gpus": "2", "labels": {"app": "agent", "tailgate.dev/class": "fft"}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 1]]}, "name": "agent", "uid": "9328a248-51d2-426c-a40c-14681304a5f2", "written": "2027-01-02T18:43:22.104477612Z"}]}, "status": {"freeReplicas": 11, "gpus": "3 × NVIDIA-H200, 4 replicas each", "overBudget": 0, "roomFor": "any pod", "tenants": 1}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuLedger", "metadata": {"name": "gpu-1"}, "spec": {"tenants": [{"inputs": {"commands": [["main", "31ab0996fd7cc80f"]], "containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"gpuMemory": "60%"}, "engines": {"insists": true, "otherContainers": 0, "overruled": false, "share": 6000, "sources": ["vLLM takes 60% of the GPU's memory at its start (--gpu-memory-utilization)"]}, "labels": {}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 1]]}, "name": "first", "uid": "7c6891d5-d291-435a-920b-6874fa045140", "written": "2027-01-02T18:56:53.111984788Z"}]}, "status": {"freeReplicas": 3, "gpus": "1 × NVIDIA-H200, 4 replicas each", "overBudget": 0, "roomFor": "any pod", "tenants": 1}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuLedger", "metadata": {"name": "gpu-2"}, "spec": {"tenants": [{"inputs": {"containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "gemm8k", "rate": "max"}, "labels": {"app": "batch", "pod-template-hash": "b68dd8cbd", "tailgate.dev/class": "gemm8k"}, "namespace": "default", "owner": {"kind": "Deployment", "name": "batch", "revision": "b68dd8cbd"}, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 1]]}, "name": "batch-b68dd8cbd-58q2v", "uid": "731bbc6e-30bb-491b-b4f8-59285b84bef2", "written": "2027-01-02T18:45:25.885559158Z"}]}, "status": {"freeReplicas": 3, "gpus": "1 × NVIDIA-H200, 4 replicas each", "overBudget": 0, "roomFor": "any pod", "tenants": 1}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuLedger", "metadata": {"name": "gpu-3"}, "spec": {"claims": [{"pod": {"inputs": {"containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "gemm8k", "rate": "max"}, "labels": {"app": "batch", "pod-template-hash": "b68dd8cbd", "tailgate.dev/class": "gemm8k"}, "namespace": "default", "owner": {"kind": "Deployment", "name": "batch", "revision": "b68dd8cbd"}, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 1]]}, "name": "batch-b68dd8cbd-mjdk9", "uid": "replaces/91c4c3e1-5132-40a7-9122-36334e3cdd4d", "written": "2027-01-02T18:45:33.864234128Z"}, "takers": []}]}, "status": {"freeReplicas": 4, "gpus": "1 × NVIDIA-H200, 4 replicas each", "overBudget": 0, "roomFor": "any pod", "tenants": 0}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuLedger", "metadata": {"name": "dra"}, "spec": {"tenants": [{"inputs": {"booking": {"isFixed": true, "needs": "gpu.nvidia.com", "only": ["dra/gpu-0"]}, "containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "fft", "rate": 200}, "devices": ["dra/gpu-0"], "gpus": "0", "labels": {"app": "agent", "tailgate.dev/class": "fft"}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 1]]}, "name": "agent", "uid": "ca91c490-b277-4dbd-a588-3ec31a54d418", "written": "2027-01-02T18:43:55.879931204Z"}, {"inputs": {"booking": {"needs": "gpu.nvidia.com", "sharing": "time slices of the interval Long"}, "containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "fft", "rate": 200}, "devices": ["dra/gpu-1"], "gpus": "1", "labels": {"app": "agent", "tailgate.dev/class": "fft"}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 1]]}, "name": "long", "uid": "5df77278-98fb-4dd7-9b2f-badaa11fbc95", "written": "2027-01-02T18:43:58.013839444Z"}]}, "status": {"freeReplicas": 6, "gpus": "2 × NVIDIA-H200, 4 replicas each", "overBudget": 0, "roomFor": "light pods at most", "tenants": 2}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuLedger", "metadata": {"name": "kai-2"}, "spec": {"claims": [{"pod": {"inputs": {"booking": {"holder": "Reservation", "memory": "25%"}, "containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "fft", "rate": 200}, "gpus": "1", "labels": {"app": "agent", "kai.scheduler/queue": "team", "tailgate.dev/class": "fft"}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 0]]}, "name": "third", "uid": "9d488229-07a8-4554-8351-9123f6601f31", "written": "2027-01-02T18:43:31.419508506Z"}, "takers": ["9d488229-07a8-4554-8351-9123f6601f31"]}], "tenants": [{"inputs": {"booking": {"holder": "Reservation", "memory": "50%"}, "containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "gemm8k", "rate": "max"}, "devices": ["2a037bdee7118ace"], "gpus": "0", "labels": {"app": "batch", "kai.scheduler/queue": "team", "tailgate.dev/class": "gemm8k"}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 0]]}, "name": "batch", "uid": "7a597909-74de-4cae-87ca-618aff246164", "written": "2027-01-02T18:43:29.332794893Z"}, {"inputs": {"booking": {"holder": "Reservation", "memory": "50%"}, "containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "gemm8k", "rate": "max"}, "devices": ["2a037bdee7118ace"], "gpus": "0", "labels": {"app": "batch", "kai.scheduler/queue": "team", "tailgate.dev/class": "gemm8k"}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 0]]}, "name": "filler", "uid": "a320fd2b-d709-4170-ab51-4c300359da0b", "written": "2027-01-02T18:43:31.412341999Z"}]}, "status": {"freeReplicas": 1, "gpus": "2 × NVIDIA-H200, 1 replicas each", "overBudget": 0, "roomFor": "any pod", "tenants": 1}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuLedger", "metadata": {"name": "dra"}, "spec": {"claims": [{"pod": {"inputs": {"booking": {"holder": {"Claim": "default/team"}, "needs": "gpu.nvidia.com"}, "containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "gemm8k", "rate": "max"}, "gpus": "1", "labels": {"app": "batch", "tailgate.dev/class": "gemm8k"}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 0]]}, "name": "third", "uid": "26b2f49e-204b-4a71-80f0-c1e30a3218e9", "written": "2027-01-02T18:43:53.871725532Z"}, "takers": ["26b2f49e-204b-4a71-80f0-c1e30a3218e9"]}]}, "status": {"freeReplicas": 7, "gpus": "2 × NVIDIA-H200, 4 replicas each", "overBudget": 0, "roomFor": "any pod", "tenants": 2}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuLedger", "metadata": {"name": "gpu-1"}, "spec": {"tenants": [{"exception": "Unchecked", "inputs": {"containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {}, "labels": {}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 1]]}, "name": "early", "uid": "cd86222d-3fe4-4bbf-9c9d-eb49ff352c4e", "written": "2027-01-02T18:46:34.997360734Z"}]}, "status": {"freeReplicas": 99, "gpus": "4 × NVIDIA-H200, 25 replicas each", "overBudget": 0, "roomFor": "any pod", "tenants": 1}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuLedger", "metadata": {"name": "dra"}, "spec": {"tenants": [{"inputs": {"booking": {"holder": {"Claim": "default/team"}, "needs": "gpu.nvidia.com"}, "containers": [{"image": "none", "name": "main", "replicas": 1, "resource": "nvidia.com/gpu"}], "declared": {"class": "fft", "rate": 200}, "devices": ["dra/gpu-1"], "gpus": "1", "labels": {"app": "agent", "tailgate.dev/class": "fft"}, "namespace": "default", "owner": null, "priority": 0, "reusesDevice": false, "slots": [["nvidia.com/gpu", 0]]}, "name": "first", "uid": "f9f63f24-4e30-4d5e-8d17-73a90663cfe1", "written": "2027-01-02T18:43:51.695731736Z"}]}, "status": {"freeReplicas": 7, "gpus": "2 × NVIDIA-H200, 4 replicas each", "overBudget": 0, "roomFor": "any pod", "tenants": 1}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuProfile", "metadata": {"labels": {"tailgate.dev/shipped": "true"}, "name": "shipped.nvidia-h200"}, "spec": {"driver": "580.178.04", "gpuModel": "NVIDIA-H200", "memoryMiB": 143771, "quantumMs": 2.091, "switchMs": 0.1525}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuReport", "metadata": {"name": "gpu-1"}, "spec": {"choosing": {"gpus": [{"uuid": "GPU-00000000-0000-4000-8000-000000000000"}, {"uuid": "GPU-00000000-0000-4000-8000-000000000001"}, {"uuid": "GPU-00000000-0000-4000-8000-000000000002"}, {"uuid": "GPU-00000000-0000-4000-8000-000000000003"}], "reason": "the agent waits for the device plugin and the kubelet", "state": "Restarting"}, "pods": {"cd86222d-3fe4-4bbf-9c9d-eb49ff352c4e": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000001"]}, "name": "default/early"}}, "renewed": "2027-01-02T18:46:34.291953532Z", "validFor": "100s"}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuReport", "metadata": {"name": "gpu-1"}, "spec": {"pods": {"30495e14-7ceb-482c-be26-0e7860163443": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/agent-2"}, "4598bd09-1d2f-4c19-b530-43d928b2f2eb": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000001"]}, "name": "default/batch-1", "usage": [{"gpu": "GPU-00000000-0000-4000-8000-000000000001", "memoryMiB": 61440}]}, "7d0440f6-aee0-4b61-acd3-f2fb76081e9f": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/agent-1"}}, "renewed": "2027-01-02T18:46:14.153962116Z", "validFor": "6s"}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuReport", "metadata": {"name": "gpu-1"}, "spec": {"choosing": {"gpus": [{"resource": "nvidia.com/gpu", "uuid": "GPU-00000000-0000-4000-8000-000000000000"}, {"resource": "nvidia.com/gpu", "uuid": "GPU-00000000-0000-4000-8000-000000000001"}, {"resource": "nvidia.com/gpu", "uuid": "GPU-00000000-0000-4000-8000-000000000002"}, {"resource": "nvidia.com/gpu", "uuid": "GPU-00000000-0000-4000-8000-000000000003"}], "state": "Working"}, "pods": {"cd86222d-3fe4-4bbf-9c9d-eb49ff352c4e": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000001"]}, "name": "default/early"}}, "renewed": "2027-01-02T18:46:37.625378846Z", "validFor": "100s"}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuReport", "metadata": {"name": "gpu-1"}, "spec": {"choosing": {"gpus": [{"uuid": "GPU-00000000-0000-4000-8000-000000000000"}, {"uuid": "GPU-00000000-0000-4000-8000-000000000001"}, {"uuid": "GPU-00000000-0000-4000-8000-000000000002"}, {"uuid": "GPU-00000000-0000-4000-8000-000000000003"}], "reason": "the agent waits for the device plugin and the kubelet", "state": "Restarting"}, "pods": {"18431ca6-3cf6-4a4d-b3b4-fb076b7a12bf": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000002"]}, "name": "default/one"}, "2c8c0455-c3b5-412d-8713-6a981fa74845": {"devices": {"init": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/unhealthy-init"}, "423bf0a7-d46a-418a-826e-61daba2fb798": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000003", "GPU-00000000-0000-4000-8000-000000000003"]}, "name": "default/pair"}, "5b7573cf-c23a-4cc0-ba6c-cfa054ddec35": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000", "GPU-00000000-0000-4000-8000-000000000003"]}, "name": "default/grown"}, "6b75cc89-7648-45b8-979f-f29da7e55fc2": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000002"]}, "name": "default/reused"}, "76c8ad70-ce93-4a0d-a039-3ea9ba1344a5": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/unhealthy"}, "85730baf-437c-4283-a1c4-7761b6842f8e": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000002"]}, "name": "default/no-such-gpu"}, "90d4be45-0574-4a31-9d14-8f9283362102": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000003"], "other": ["GPU-00000000-0000-4000-8000-000000000001", "GPU-00000000-0000-4000-8000-000000000002"]}, "name": "default/several"}, "91b71d25-6f03-4319-afb9-adef5ead3e80": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/no-choice"}, "bc279929-3ec1-46ff-b707-4d91340679e6": {"devices": {"init": ["GPU-00000000-0000-4000-8000-000000000001"]}, "name": "default/init-only"}, "c72ff1a4-9040-45fa-86f4-900a79cadc2f": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000", "GPU-00000000-0000-4000-8000-000000000002"]}, "name": "default/spread"}, "cd86222d-3fe4-4bbf-9c9d-eb49ff352c4e": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000001"]}, "name": "default/early"}, "db43bd55-e02f-4a28-8856-c3f92595f1ff": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000003"], "sidecar": ["GPU-00000000-0000-4000-8000-000000000001"]}, "name": "default/with-sidecar"}}, "problems": ["the kubelet does not list devices at /var/lib/kubelet/pod-resources/kubelet.sock: transport error"], "renewed": "2027-01-02T18:46:52.381487601Z", "validFor": "100s"}}
---
{"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuReport", "metadata": {"name": "gpu-1"}, "spec": {"choosing": {"gpus": [{"uuid": "GPU-00000000-0000-4000-8000-000000000000"}, {"uuid": "GPU-00000000-0000-4000-8000-000000000001"}, {"uuid": "GPU-00000000-0000-4000-8000-000000000002"}, {"uuid": "GPU-00000000-0000-4000-8000-000000000003"}], "reason": "no device plugin reaches the kubelet through the agent", "state": "Unavailable"}, "pods": {"16d606e1-ef3f-49f8-8815-0b20422a21b9": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000003"]}, "name": "default/after-refusal"}, "18431ca6-3cf6-4a4d-b3b4-fb076b7a12bf": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000002"]}, "name": "default/one"}, "2b2564c4-0636-4c9b-abb3-9646ad166f82": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/during-upgrade-2"}, "2c8c0455-c3b5-412d-8713-6a981fa74845": {"devices": {"init": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/unhealthy-init"}, "2e1c059f-ea82-41e1-8e07-1f461a7f5842": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/during-upgrade-10"}, "3c07d8cc-f0dd-480b-9ced-2c82f4b74ba9": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/during-upgrade-5"}, "42267986-3376-4838-bdd4-6ed891beaeb9": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000003"]}, "name": "default/after-crash"}, "423bf0a7-d46a-418a-826e-61daba2fb798": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000003", "GPU-00000000-0000-4000-8000-000000000003"]}, "name": "default/pair"}, "48d737dd-fd3a-40c6-a652-72ad7ed0d7f6": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/during-upgrade-7"}, "52a33d5c-28d7-412e-a256-69c0041dadcb": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/during-upgrade-4"}, "5b7573cf-c23a-4cc0-ba6c-cfa054ddec35": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000", "GPU-00000000-0000-4000-8000-000000000003"]}, "name": "default/grown"}, "6b75cc89-7648-45b8-979f-f29da7e55fc2": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000002"]}, "name": "default/reused"}, "6b7a95ec-f4c8-4af1-8dc3-5aeae4ea7d5c": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/during-upgrade-1"}, "76c8ad70-ce93-4a0d-a039-3ea9ba1344a5": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/unhealthy"}, "85730baf-437c-4283-a1c4-7761b6842f8e": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000002"]}, "name": "default/no-such-gpu"}, "90d4be45-0574-4a31-9d14-8f9283362102": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000003"], "other": ["GPU-00000000-0000-4000-8000-000000000001", "GPU-00000000-0000-4000-8000-000000000002"]}, "name": "default/several"}, "91b71d25-6f03-4319-afb9-adef5ead3e80": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/no-choice"}, "97a5ca09-abbd-48f1-a295-a75eb650b3b6": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/during-upgrade-11"}, "a63be956-d028-4c01-a5ae-cafeeb4c0fce": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000003"]}, "name": "default/after-kubelet"}, "b568cda2-416f-4f4b-9230-a014eacc96d3": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/during-upgrade-9"}, "bc279929-3ec1-46ff-b707-4d91340679e6": {"devices": {"init": ["GPU-00000000-0000-4000-8000-000000000001"]}, "name": "default/init-only"}, "c6fbb72a-65a4-46a8-8300-730ef00610af": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/during-upgrade-0"}, "c72ff1a4-9040-45fa-86f4-900a79cadc2f": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000", "GPU-00000000-0000-4000-8000-000000000002"]}, "name": "default/spread"}, "cd86222d-3fe4-4bbf-9c9d-eb49ff352c4e": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000001"]}, "name": "default/early"}, "cf09b6c7-8057-4ee1-9876-c7d8bd606e6e": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/during-upgrade-8"}, "db43bd55-e02f-4a28-8856-c3f92595f1ff": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000003"], "sidecar": ["GPU-00000000-0000-4000-8000-000000000001"]}, "name": "default/with-sidecar"}, "e14f8e24-174f-4a96-95e4-b1a23fc12732": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/during-upgrade-6"}, "e34afdda-c0e7-4c5e-a8f2-d5de8720f2b2": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000003"]}, "name": "default/after-plugin"}, "fdbeaec7-0a5d-4fc6-9216-bb81ddceb0da": {"devices": {"main": ["GPU-00000000-0000-4000-8000-000000000000"]}, "name": "default/during-upgrade-3"}}, "renewed": "2027-01-02T18:48:06.018601957Z", "validFor": "100s"}}
