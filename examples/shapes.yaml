# Offers for `tailgate advise pack --shapes`. The prices are for one node and hour; put in those that you pay.
apiVersion: v1
kind: Node
metadata:
  name: h200-single
  labels:
    nvidia.com/gpu.product: NVIDIA-H200
    nvidia.com/gpu.count: "1"
    nvidia.com/gpu.replicas: "10"
    tailgate.dev/price: "4.20"
status:
  allocatable: {nvidia.com/gpu: "10", cpu: "24", memory: 240Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: h200-eight
  labels:
    nvidia.com/gpu.product: NVIDIA-H200
    nvidia.com/gpu.count: "8"
    nvidia.com/gpu.replicas: "10"
    tailgate.dev/price: "28"
    # Tailgate chooses each pod's GPU here.
    tailgate.dev/allocation: chosen
status:
  allocatable: {nvidia.com/gpu: "80", cpu: "192", memory: 2Ti}
