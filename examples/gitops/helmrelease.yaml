apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: tailgate, namespace: flux-system}
spec:
  interval: 10m
  url: https://git.example.com/platform/tailgate.git
  ref: {branch: main}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: tailgate, namespace: flux-system}
spec:
  interval: 10m
  releaseName: tailgate
  targetNamespace: tailgate
  storageNamespace: tailgate
  chart:
    spec:
      chart: deploy/chart
      sourceRef: {kind: GitRepository, name: tailgate}
  install: {createNamespace: true}
  driftDetection: {mode: enabled}
  values:
    image: {repository: registry.example.com/tailgate}
