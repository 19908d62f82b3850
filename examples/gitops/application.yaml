apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: tailgate
  namespace: argocd
  annotations:
    # The API server works the difference out, and so leaves aside what the tailgate server has added.
    argocd.argoproj.io/compare-options: ServerSideDiff=true
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/tailgate.git
    targetRevision: main
    path: deploy/chart
    helm:
      valuesObject:
        image: {repository: registry.example.com/tailgate}
  destination: {server: https://kubernetes.default.svc, namespace: tailgate}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
