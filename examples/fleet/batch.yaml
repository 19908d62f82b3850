# Neither Job has a budget.
apiVersion: batch/v1
kind: Job
metadata: {name: finetune, namespace: batch}
spec:
  parallelism: 6
  template:
    metadata:
      labels: {app: finetune, tailgate.dev/class: example-train}
      annotations: {tailgate.dev/rate: "max", tailgate.dev/gpu-memory: 24Gi}
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: finetune
          resources:
            limits: {nvidia.com/gpu: 1}
---
# Large matrix products, back to back.
apiVersion: batch/v1
kind: Job
metadata: {name: simulate, namespace: batch}
spec:
  parallelism: 6
  template:
    metadata:
      labels: {app: simulate, tailgate.dev/class: gemm8k}
      annotations: {tailgate.dev/rate: "max", tailgate.dev/gpu-memory: 8Gi}
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: simulate
          resources:
            limits: {nvidia.com/gpu: 1}
