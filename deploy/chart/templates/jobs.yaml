# A pod's warnings reach only the controller that creates it, so the Job itself is looked at. This refuses nothing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tailgate-yielding-jobs
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs, cronjobs]}
  variables:
    - {name: job, expression: "has(dyn(object.spec).jobTemplate) ? dyn(object.spec).jobTemplate.spec : dyn(object.spec)"}
    - {name: yields, expression: "variables.job.template.?metadata.?labels[?'tailgate.dev/yield'].orValue('') == 'true'"}
    - name: actions
      expression: >-
        variables.job.?podFailurePolicy.?rules.orValue([])
        .filter(rule, rule.?onPodConditions.orValue([]).exists(condition, condition.type == 'DisruptionTarget'))
        .map(rule, rule.action)
    - {name: retries, expression: "variables.job.?backoffLimitPerIndex.orValue(variables.job.?backoffLimit.orValue(6))"}
  validations:
    - expression: >-
        !variables.yields
        || (size(variables.actions) > 0 && variables.actions[0] != 'Count' ? variables.actions[0] == 'Ignore' : variables.retries > 0)
      message: >-
        its pods yield, so they may be evicted for a server, and that would fail the Job. Give it restartPolicy: Never and
        podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tailgate-yielding-jobs
  labels:
    {{- include "tailgate.labels" . | nindent 4 }}
spec:
  policyName: tailgate-yielding-jobs
  validationActions: [Warn]
