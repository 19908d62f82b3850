apiVersion: v2
name: tailgate
description: Keeps pods on time-sliced GPUs within their latency budgets
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
keywords: [gpu, time-slicing, admission, latency]
