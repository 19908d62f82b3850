# The label lets a job use the servers' idle time. The failure policy keeps an eviction from counting as a failure.

# A Lightning trainer.
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: batch}
spec:
  parallelism: 10
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]
  template:
    metadata:
      labels: {app: train, tailgate.dev/class: example-epochs, tailgate.dev/yield: "true"}
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: train, resources: {limits: {nvidia.com/gpu: 1}}}
---
# Hugging Face's Trainer.
apiVersion: batch/v1
kind: Job
metadata: {name: finetune, namespace: batch}
spec:
  parallelism: 2
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]
  template:
    metadata:
      labels: {app: finetune, tailgate.dev/class: example-lora, tailgate.dev/yield: "true"}
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: finetune, resources: {limits: {nvidia.com/gpu: 1}}}
