# The manifests of 0.2.0 had the CRDs, so a GitOps tool would prune them now, with every budget and profile. The server
# annotates them against that when it starts. This policy keeps them until it has.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tailgate-keeps-its-crds
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [customresourcedefinitions]
        resourceNames: [degradationbudgets.tailgate.dev, gpuprofiles.tailgate.dev, workloadprofiles.tailgate.dev]
  validations:
    - expression: "'helm.sh/resource-policy' in oldObject.metadata.?annotations.orValue({})"
      message: this would delete every budget or profile; apply deploy/chart/crds, which GitOps tools then leave alone
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tailgate-keeps-its-crds
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
spec: {policyName: tailgate-keeps-its-crds, validationActions: [Deny]}
