# On a cluster, create the namespaces `agents` and `batch` first. Each pod takes the memory that its profile measured.

# A language model behind `transformers serve`.
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat, namespace: agents}
spec:
  replicas: 12
  selector: {matchLabels: {app: chat}}
  template:
    metadata:
      labels: {app: chat, tailgate.dev/class: example-llm}
      annotations: {tailgate.dev/rate: "4"}
    spec:
      containers:
        - {name: main, image: chat, resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: tailgate.dev/v1alpha1
kind: DegradationBudget
metadata: {name: chat, namespace: agents}
spec:
  selector: {matchLabels: {app: chat}}
  maxDF: 1.5
---
# A reranker.
apiVersion: apps/v1
kind: Deployment
metadata: {name: rerank, namespace: agents}
spec:
  replicas: 3
  selector: {matchLabels: {app: rerank}}
  template:
    metadata:
      labels: {app: rerank, tailgate.dev/class: example-rerank}
      annotations: {tailgate.dev/rate: "30"}
    spec:
      containers:
        - {name: main, image: rerank, resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: tailgate.dev/v1alpha1
kind: DegradationBudget
metadata: {name: rerank, namespace: agents}
spec:
  selector: {matchLabels: {app: rerank}}
  maxDF: 1.5
---
# A small classifier, whose requests are short.
apiVersion: apps/v1
kind: Deployment
metadata: {name: route, namespace: agents}
spec:
  replicas: 3
  selector: {matchLabels: {app: route}}
  template:
    metadata:
      labels: {app: route, tailgate.dev/class: example-route}
      annotations: {tailgate.dev/rate: "100"}
    spec:
      containers:
        - {name: main, image: route, resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: tailgate.dev/v1alpha1
kind: DegradationBudget
metadata: {name: route, namespace: agents}
spec:
  selector: {matchLabels: {app: route}}
  maxLatency: 15ms
---
# Whisper behind Mosec.
apiVersion: apps/v1
kind: Deployment
metadata: {name: speech, namespace: agents}
spec:
  replicas: 2
  selector: {matchLabels: {app: speech}}
  template:
    metadata:
      labels: {app: speech, tailgate.dev/class: example-speech}
      annotations: {tailgate.dev/rate: "20"}
    spec:
      containers:
        - {name: main, image: speech, resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: tailgate.dev/v1alpha1
kind: DegradationBudget
metadata: {name: speech, namespace: agents}
spec:
  selector: {matchLabels: {app: speech}}
  maxDF: 2
