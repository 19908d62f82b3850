# Public serving and training stacks with random weights, as `tailgate fit` made them of captures/h200-stacks,
# h200-speech and h200-servers, in that order. Their classes have a prefix that no workload of yours has.
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  name: example-epochs.nvidia-h200
spec:
  class: example-epochs
  gpuModel: NVIDIA-H200
  memoryMiB: 11116
  source:
    command: python3 epochs.py
    driver: "580.178.04"
    date: "2026-12-29T03:21:19Z"
  batch: true
  request:
    serviceMs: >-
      3.74:1 3.761:1 4.1:1 4.267:2 4.345:1 4.424:1 4.504:2 4.643:1 628.949:1
      2036.192:1 4039.7504:1
    workMs:
      base: -3.74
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
    tailgate.dev/details: "{\"defaultRate\":8,\"prefillWithDecode\":true,\"corrections\":[{\"rate\":5.6,\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p99\",\"factor\":1.047},{\"rate\":11,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":0.986,\"short\":true},{\"rate\":22,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":1.425},{\"rate\":22,\"metric\":\"TimeToFirstToken\",\"percentile\":\"p95\",\"factor\":1.033},{\"rate\":22,\"metric\":\"TimeToFirstToken\",\"percentile\":\"p99\",\"factor\":3.696},{\"rate\":22,\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p50\",\"factor\":0.986},{\"rate\":22,\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p99\",\"factor\":1.041},{\"rate\":44,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":1.493},{\"rate\":44,\"metric\":\"TimeToFirstToken\",\"percentile\":\"p99\",\"factor\":4.676},{\"rate\":44,\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p50\",\"factor\":0.922},{\"rate\":88,\"metric\":\"Response\",\"percentile\":\"p50\",\"factor\":0.982},{\"rate\":88,\"metric\":\"Response\",\"percentile\":\"p95\",\"factor\":1.639},{\"rate\":88,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":1.949},{\"rate\":88,\"metric\":\"TimeToFirstToken\",\"percentile\":\"p50\",\"factor\":0.566},{\"rate\":88,\"metric\":\"TimeToFirstToken\",\"percentile\":\"p95\",\"factor\":1.2},{\"rate\":88,\"metric\":\"TimeToFirstToken\",\"percentile\":\"p99\",\"factor\":1.749},{\"rate\":88,\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p95\",\"factor\":2.231},{\"rate\":88,\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p99\",\"factor\":4.567},{\"rate\":8,\"metric\":\"TimeToFirstToken\",\"percentile\":\"p95\",\"factor\":1.025},{\"rate\":8,\"metric\":\"TimeBetweenTokens\",\"percentile\":\"p99\",\"factor\":1.03}]}"
  name: example-llm.nvidia-h200
spec:
  class: example-llm
  gpuModel: NVIDIA-H200
  memoryMiB: 7850
  source:
    command: >-
      sh -c transformers *** --continuous-batching --cb-use-cuda-graph
      --cb-max-memory-percent *** --device *** --host *** --port {port} --log-level ***
    driver: "580.178.04"
    date: "2026-12-26T09:13:22Z"
  request:
    serviceMs: >-
      9.55:1 9.731:1 9.8751:8 10.0672:8 10.2945:12 10.4755:23 10.6843:22 10.9433:14
      11.1326:8 11.3552:4 11.5755:4 11.794:1 11.9755:2 12.392:1 12.912:1 14.808:1
      15.462:1 17.883:1
    backToBackMs: >-
      9.087:2 9.3445:2 9.4737:4 9.659:5 9.8519:8 10.145:4 10.2457:3 10.4597:4
      11.408:1 152.633:1
    workMs:
      base: 8.2775
      slope: 0.0
    segments:
      base: 8.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.11
  stream:
    tokens: 4:354 6:285 8:358 12:343
    token:
      serviceMs: >-
        10.3249:9 10.5089:53 10.7154:188 10.9153:332 11.1183:249 11.3217:70 11.5738:9
        11.8487:6 12.0705:2 12.2405:2 12.641:1
      workMs:
        base: 8.2835
        slope: 0.0
      segments:
        base: 7.9853
        slope: 0.0
      longestShare: 1.0
      launchShare: 0.0
  batching:
    width: 16
    growth: 0.075
  overheadMs: 4.874
  wakeUp:
    extraMs: 0.0
    halfAfterMs: 1.0
    launchShare: 0.0
  prefillWithDecode: true
  corrections:
  - rate: 5.6
    metric: TimeBetweenTokens
    percentile: p99
    factor: 1.047
  - rate: 11
    metric: Response
    percentile: p99
    factor: 0.986
    short: true
  - rate: 22
    metric: Response
    percentile: p99
    factor: 1.425
  - rate: 22
    metric: TimeToFirstToken
    percentile: p95
    factor: 1.033
  - rate: 22
    metric: TimeToFirstToken
    percentile: p99
    factor: 3.696
  - rate: 22
    metric: TimeBetweenTokens
    percentile: p50
    factor: 0.986
  - rate: 22
    metric: TimeBetweenTokens
    percentile: p99
    factor: 1.041
  - rate: 44
    metric: Response
    percentile: p99
    factor: 1.493
  - rate: 44
    metric: TimeToFirstToken
    percentile: p99
    factor: 4.676
  - rate: 44
    metric: TimeBetweenTokens
    percentile: p50
    factor: 0.922
  - rate: 88
    metric: Response
    percentile: p50
    factor: 0.982
  - rate: 88
    metric: Response
    percentile: p95
    factor: 1.639
  - rate: 88
    metric: Response
    percentile: p99
    factor: 1.949
  - rate: 88
    metric: TimeToFirstToken
    percentile: p50
    factor: 0.566
  - rate: 88
    metric: TimeToFirstToken
    percentile: p95
    factor: 1.2
  - rate: 88
    metric: TimeToFirstToken
    percentile: p99
    factor: 1.749
  - rate: 88
    metric: TimeBetweenTokens
    percentile: p95
    factor: 2.231
  - rate: 88
    metric: TimeBetweenTokens
    percentile: p99
    factor: 4.567
  - rate: 8
    metric: TimeToFirstToken
    percentile: p95
    factor: 1.025
  - rate: 8
    metric: TimeBetweenTokens
    percentile: p99
    factor: 1.03
  defaultRate: 8
  solo:
  - rate: 8
    requests: 91
    p50Ms: 90.673
    p99Ms: 160.785
  - rate: 88
    requests: 596
    p50Ms: 195.172
    p99Ms: 1289.129
  - rate: 44
    requests: 288
    p50Ms: 112.038
    p99Ms: 416.367
  - rate: 22
    requests: 174
    p50Ms: 104.243
    p99Ms: 352.994
  - rate: 11
    requests: 93
    p50Ms: 92.235
    p99Ms: 164.274
  - rate: 5.6
    requests: 45
    p50Ms: 75.26
    p99Ms: 156.635
  - rate: 2.8
    requests: 19
    p50Ms: 72.009
    p99Ms: 150.977
  - rate: max
    requests: 34
    p50Ms: 69.856
    p99Ms: 202.848
  measuredDF: 0.96 to 2.62
  mixes:
  - rate: 8
    beside: route@100 rerank@30 detect@10 lora
    df: 2.62
  - rate: 8
    beside: route@100 lora
    df: 2.31
  - rate: 8
    beside: lora
    df: 2.3
  - rate: 8
    beside: route@100 rerank@30 detect@10
    df: 1.2
  - rate: 8
    beside: route@100 rerank@30
    df: 1.14
  - rate: 8
    beside: rerank@30
    df: 1.02
  - rate: 8
    beside: route@100
    df: 0.98
  - rate: 8
    beside: detect@10
    df: 0.96
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  annotations:
    tailgate.dev/details: "{\"busyShare\":0.67}"
  name: example-lora.nvidia-h200
spec:
  class: example-lora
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
  busyShare: 0.67
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  annotations:
    tailgate.dev/details: "{\"defaultRate\":30,\"corrections\":[{\"rate\":16,\"metric\":\"Response\",\"percentile\":\"p95\",\"factor\":1.109},{\"rate\":16,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":1.011},{\"rate\":32,\"metric\":\"Response\",\"percentile\":\"p95\",\"factor\":1.039},{\"rate\":32,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":1.035},{\"rate\":260,\"metric\":\"Response\",\"percentile\":\"p50\",\"factor\":0.989},{\"rate\":260,\"metric\":\"Response\",\"percentile\":\"p95\",\"factor\":0.989},{\"rate\":520,\"metric\":\"Response\",\"percentile\":\"p50\",\"factor\":2.411},{\"rate\":520,\"metric\":\"Response\",\"percentile\":\"p95\",\"factor\":3.497},{\"rate\":520,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":3.213}]}"
  name: example-rerank.nvidia-h200
spec:
  class: example-rerank
  gpuModel: NVIDIA-H200
  memoryMiB: 5830
  source:
    command: python3 serve.py *** {port}
    driver: "580.178.04"
    date: "2026-12-26T09:13:22Z"
  request:
    serviceMs: >-
      4.666:1 4.974:1 5.391:1 5.531:1 5.869:1 5.999:1 6.299:1 6.439:1 6.819:1 6.863:1
      7.007:1 7.226:1 7.3175:2 7.5867:3 7.773:2 7.9478:5 8.1007:3 8.2387:4 8.3853:3
      8.5653:3 8.7565:6 8.9706:5 9.111:2 9.2683:4 9.524:3 9.6982:6 9.8939:7 10.0932:12
      10.2953:3 10.473:4 10.732:3 10.9405:11 11.1647:13 11.3799:10 11.5634:9 11.8413:4
      12.0765:11 12.2911:8 12.5434:8 12.7666:7 13.0676:7 13.355:8 13.5963:6 13.9012:11
      14.2215:2 14.3523:3 14.7045:2 15.0512:4 15.3693:3 15.6872:6 16.0045:2 16.413:1
    backToBackMs: >-
      6.195:1 7.078:1 7.352:1 7.493:2 7.629:3 7.745:3 7.9144:5 8.0754:7 8.2643:13
      8.3577:3 8.598:4 8.7423:8 8.9117:6 9.1552:5 9.2522:6 9.488:7 9.6704:7 9.8817:3
      10.0678:8 10.2778:9 10.4989:7 10.7413:4 10.9262:11 11.1331:10 11.3801:9 11.6069:7
      11.8171:10 12.067:9 12.341:5 12.6087:6 12.829:1 13.0915:2 13.2375:2 13.474:1 14.847:1
    workMs:
      base: -0.5996
      slope: 0.1725
    segments:
      base: 3.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.47
  batching:
    width: 11
    growth: 0.075
  overheadMs: 5.706
  wakeUp:
    extraMs: 0.0
    halfAfterMs: 1.0
    launchShare: 0.0
  corrections:
  - rate: 16
    metric: Response
    percentile: p95
    factor: 1.109
  - rate: 16
    metric: Response
    percentile: p99
    factor: 1.011
  - rate: 32
    metric: Response
    percentile: p95
    factor: 1.039
  - rate: 32
    metric: Response
    percentile: p99
    factor: 1.035
  - rate: 260
    metric: Response
    percentile: p50
    factor: 0.989
  - rate: 260
    metric: Response
    percentile: p95
    factor: 0.989
  - rate: 520
    metric: Response
    percentile: p50
    factor: 2.411
  - rate: 520
    metric: Response
    percentile: p95
    factor: 3.497
  - rate: 520
    metric: Response
    percentile: p99
    factor: 3.213
  defaultRate: 30
  solo:
  - rate: 30
    requests: 442
    p50Ms: 18.262
    p99Ms: 32.022
  - rate: 520
    requests: 3418
    p50Ms: 155.01
    p99Ms: 336.455
  - rate: 260
    requests: 1813
    p50Ms: 25.682
    p99Ms: 40.492
  - rate: 130
    requests: 873
    p50Ms: 22.705
    p99Ms: 36.725
  - rate: 64
    requests: 450
    p50Ms: 20.089
    p99Ms: 51.425
  - rate: 32
    requests: 239
    p50Ms: 18.98
    p99Ms: 35.34
  - rate: 16
    requests: 113
    p50Ms: 18.183
    p99Ms: 33.876
  - rate: max
    requests: 187
    p50Ms: 15.923
    p99Ms: 18.979
  measuredDF: 0.89 to 1.22
  mixes:
  - rate: 30
    beside: route@100 detect@10 llm@8 lora
    df: 1.22
  - rate: 30
    beside: llm@8
    df: 1.07
  - rate: 30
    beside: route@100 detect@10 llm@8
    df: 1.07
  - rate: 30
    beside: lora
    df: 1.06
  - rate: 30
    beside: route@100 llm@8
    df: 1.06
  - rate: 30
    beside: detect@10
    df: 0.97
  - rate: 30
    beside: route@100
    df: 0.89
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  annotations:
    tailgate.dev/details: "{\"defaultRate\":100,\"corrections\":[{\"rate\":100,\"metric\":\"Response\",\"percentile\":\"p95\",\"factor\":1.017}]}"
  name: example-route.nvidia-h200
spec:
  class: example-route
  gpuModel: NVIDIA-H200
  memoryMiB: 1649
  source:
    command: python3 serve.py *** {port}
    driver: "580.178.04"
    date: "2026-12-26T09:13:22Z"
  request:
    serviceMs: >-
      0.841:1 0.9698:1 1.0088:2 1.0332:1 1.0551:2 1.0682:2 1.105:1 1.1222:3 1.1405:3
      1.167:3 1.189:8 1.2045:4 1.2313:8 1.2593:14 1.2845:11 1.3087:19 1.3391:18
      1.3623:16 1.3918:24 1.4177:22 1.4492:38 1.4764:37 1.5066:40 1.536:31 1.5697:29 1.5994:47
      1.6333:40 1.6619:41 1.6968:36 1.7347:39 1.7674:38 1.8035:39 1.839:18 1.8769:18
      1.9159:18 1.9533:17 1.9876:11 2.0361:10 2.0755:5 2.1079:3 2.1521:3 2.2163:2
      2.2526:3 2.2829:1 2.3697:1 2.4339:2 2.5947:1 11.5354:1
    backToBackMs: >-
      0.639:1 0.72:1 0.7345:2 0.747:4 0.7655:4 0.7795:4 0.7957:7 0.8108:10 0.8304:8
      0.8431:14 0.8609:20 0.8796:27 0.8964:22 0.917:26 0.9325:43 0.9504:44 0.969:44
      0.9904:55 1.0106:63 1.0318:50 1.0499:57 1.0728:70 1.0959:66 1.1161:94 1.1378:85
      1.1616:93 1.1853:77 1.2089:68 1.2352:104 1.2588:89 1.284:76 1.3072:58 1.3388:60
      1.3634:55 1.3896:48 1.4189:37 1.4454:35 1.4778:25 1.5052:20 1.5382:12 1.5695:13
      1.6005:8 1.6302:4 1.6685:4 1.6953:3 1.771:2 1.821:1 1.864:1
    workMs:
      base: 0.1728
      slope: 0.0
    segments:
      base: 1.0
      slope: 0.0
    longestShare: 1.0
    launchShare: 0.0
  overheadMs: 0.548
  wakeUp:
    extraMs: 1.1
    halfAfterMs: 7.0
    launchShare: 0.0
  corrections:
  - rate: 100
    metric: Response
    percentile: p95
    factor: 1.017
  defaultRate: 100
  solo:
  - rate: 100
    requests: 1361
    p50Ms: 2.824
    p99Ms: 5.547
  - rate: 560
    requests: 3885
    p50Ms: 7.053
    p99Ms: 33.297
  - rate: 280
    requests: 1964
    p50Ms: 2.688
    p99Ms: 8.693
  - rate: 140
    requests: 942
    p50Ms: 2.661
    p99Ms: 5.289
  - rate: max
    requests: 1714
    p50Ms: 1.707
    p99Ms: 2.151
  measuredDF: 0.89 to 3.28
  mixes:
  - rate: 100
    beside: rerank@30 detect@10 llm@8 lora
    df: 3.28
  - rate: 100
    beside: llm@8 lora
    df: 2.78
  - rate: 100
    beside: rerank@30 detect@10 llm@8
    df: 1.83
  - rate: 100
    beside: rerank@30 llm@8
    df: 1.71
  - rate: 100
    beside: lora
    df: 1.37
  - rate: 100
    beside: llm@8
    df: 1.35
  - rate: 100
    beside: detect@10
    df: 0.91
  - rate: 100
    beside: rerank@30
    df: 0.89
---
apiVersion: tailgate.dev/v1alpha1
kind: WorkloadProfile
metadata:
  annotations:
    tailgate.dev/details: "{\"defaultRate\":20,\"corrections\":[{\"rate\":40,\"metric\":\"Response\",\"percentile\":\"p95\",\"factor\":1.064},{\"rate\":160,\"metric\":\"Response\",\"percentile\":\"p95\",\"factor\":0.901},{\"rate\":160,\"metric\":\"Response\",\"percentile\":\"p99\",\"factor\":0.862},{\"rate\":20,\"metric\":\"Response\",\"percentile\":\"p50\",\"factor\":0.989}]}"
  name: example-speech.nvidia-h200
spec:
  class: example-speech
  gpuModel: NVIDIA-H200
  memoryMiB: 2114
  source:
    command: python3 speech.py --address *** --port {port} --timeout *** --log-level ***
    driver: "580.178.04"
    date: "2026-12-29T03:47:49Z"
  request:
    serviceMs: >-
      10.134:1 10.468:1 10.908:1 11.393:1 11.713:1 12.11:1 12.284:2 12.522:3
      12.8295:2 13.1566:5 13.3541:7 13.5313:6 13.9117:3 14.1677:7 14.456:2 14.718:1 15.0665:4
      15.3415:4 15.6588:5 15.9487:3 16.2614:5 16.474:1 16.9863:3 17.2768:8 17.68:1
      18.409:1 18.7623:3 19.029:1 19.4373:3 19.747:3 20.273:2 20.574:1 21.235:1 21.5503:4
      22.5735:2 22.7825:2 23.3876:5 23.8425:2 24.2204:7 24.7187:6 25.333:10 25.7123:8
      26.1687:3 26.9348:4 27.3715:4 28.0145:2 28.398:1 29.334:1 29.538:1 30.128:1 30.877:1
      31.746:1 32.241:1 40.314:1 46.803:1
    backToBackMs: >-
      13.1335:2 13.341:1 13.585:2 13.8337:3 15.059:1 15.325:2 15.668:1 15.926:2
      16.2812:5 16.955:2 17.276:1 17.697:1 18.348:2 19.088:1 19.656:1 20.7555:2 21.468:1
      22.1126:5 22.4997:3 22.894:1 23.2866:5 23.729:3 24.4108:4 24.7145:6 25.3486:5
      25.7963:6 26.157:3 26.824:2 27.1545:2 27.8865:4 28.377:1 29.122:2 30.227:1
    workMs:
      base: 5.4051
      slope: 0.0
    segments:
      base: 14.0
      slope: 0.0
    longestShare: 0.31
    launchShare: 0.0
  batching:
    width: 6
    growth: 0.075
  overheadMs: 13.27
  wakeUp:
    extraMs: 0.0
    halfAfterMs: 1.0
    launchShare: 0.0
  corrections:
  - rate: 40
    metric: Response
    percentile: p95
    factor: 1.064
  - rate: 160
    metric: Response
    percentile: p95
    factor: 0.901
  - rate: 160
    metric: Response
    percentile: p99
    factor: 0.862
  - rate: 20
    metric: Response
    percentile: p50
    factor: 0.989
  defaultRate: 20
  solo:
  - rate: 20
    requests: 501
    p50Ms: 35.029
    p99Ms: 68.517
  - rate: 160
    requests: 608
    p50Ms: 51.583
    p99Ms: 84.771
  - rate: 80
    requests: 323
    p50Ms: 47.276
    p99Ms: 73.849
  - rate: 40
    requests: 147
    p50Ms: 42.673
    p99Ms: 72.86
  - rate: max
    requests: 83
    p50Ms: 36.593
    p99Ms: 42.757
  measuredDF: 1.03 to 2.12
  mixes:
  - rate: 20
    beside: llm@14 rerank@50 lora
    df: 2.12
  - rate: 20
    beside: lora
    df: 1.52
  - rate: 20
    beside: llm@14 rerank@50
    df: 1.39
  - rate: 20
    beside: llm@14
    df: 1.33
  - rate: 20
    beside: rerank@50
    df: 1.03
