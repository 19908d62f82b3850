# On a cluster, create the namespaces `agents` and `batch` first.

# Short requests: one turn of a batch job is several times their latency.
apiVersion: apps/v1
kind: Deployment
metadata: {name: router, namespace: agents}
spec:
  replicas: 12
  selector:
    matchLabels: {app: router}
  template:
    metadata:
      labels: {app: router, tailgate.dev/class: fft}
      annotations: {tailgate.dev/rate: "200", tailgate.dev/gpu-memory: 2Gi}
    spec:
      containers:
        - name: main
          image: router
          resources:
            limits: {nvidia.com/gpu: 1}
---
# Vector search.
apiVersion: apps/v1
kind: Deployment
metadata: {name: retriever, namespace: agents}
spec:
  replicas: 8
  selector:
    matchLabels: {app: retriever}
  template:
    metadata:
      labels: {app: retriever, tailgate.dev/class: builtin-search}
      annotations: {tailgate.dev/rate: "100", tailgate.dev/gpu-memory: 6Gi}
    spec:
      containers:
        - name: main
          image: retriever
          resources:
            limits: {nvidia.com/gpu: 1}
---
# Launch-bound, so it suffers little from busy neighbours.
apiVersion: apps/v1
kind: Deployment
metadata: {name: vision, namespace: agents}
spec:
  replicas: 8
  selector:
    matchLabels: {app: vision}
  template:
    metadata:
      labels: {app: vision, tailgate.dev/class: resnet-eager}
      annotations: {tailgate.dev/rate: "30", tailgate.dev/gpu-memory: 3Gi}
    spec:
      containers:
        - name: main
          image: vision
          resources:
            limits: {nvidia.com/gpu: 1}
