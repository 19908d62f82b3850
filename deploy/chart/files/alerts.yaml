groups:
  - name: tailgate
    rules:
      - alert: TailgateDown
        expr: absent(tailgate_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No tailgate replica answers.
          description: With failurePolicy.create=Fail, GPU pods cannot be created. `tailgate pause` lets them through.
          runbook: docs/runbook.md#alerts
      - alert: TailgateHasNoLeader
        expr: max(tailgate_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No tailgate replica holds the Lease.
          description: Markers and gates are not updated, so GPU pods may wait for nothing. Run `tailgate doctor`.
          runbook: docs/runbook.md#alerts
      - alert: TailgateReviewsFail
        expr: sum by (webhook) (rate(tailgate_reviews_total{outcome="failed"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.webhook }} webhook refuses pods that it cannot judge.
          description: The log gives the cause of each. Most often the API server is slow, or a ledger cannot be written.
          runbook: docs/runbook.md#alerts
      - alert: TailgateReviewsAreSlow
        expr: histogram_quantile(0.99, sum by (webhook, le) (rate(tailgate_review_duration_seconds_bucket[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.webhook }} webhook takes over a second at p99.
          description: GPU pods start late, or under failurePolicy.binding=Ignore are bound unchecked.
          runbook: docs/runbook.md#alerts
      - alert: TailgateCannotPlacePods
        expr: sum by (what) (rate(tailgate_write_errors_total{what=~"gate|ledger|definition"}[1m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Writes that GPU pods wait for fail: {{ $labels.what }}."
          description: "`tailgate doctor` names a missing right or CRD, and the log has the API server's answer."
          runbook: docs/runbook.md#alerts
      - alert: TailgateWritesFail
        expr: sum by (what) (rate(tailgate_write_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The controller's writes fail: {{ $labels.what }}."
          description: For markers, look for a quota or an admission policy in tailgate's namespace.
          runbook: docs/runbook.md#alerts
      - alert: TailgateWatchIsStale
        expr: max by (kind) (tailgate_watch_stale) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica's watch of {{ $labels.kind }} is failing.
          description: It judges by what it saw last. Its log gives the API server's answer.
          runbook: docs/runbook.md#alerts
      - alert: TailgateCertificateExpires
        expr: min(tailgate_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 24 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The serving certificate expires in {{ $value | humanizeDuration }}.
          description: Every review fails once it has. `tailgate doctor` checks the certificate.
          runbook: docs/runbook.md#alerts
      - alert: TailgateIgnoresAnObject
        expr: max(tailgate_malformed_objects) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A budget, a profile or the settings cannot be read.
          description: The log names the object and the field.
          runbook: docs/runbook.md#alerts
      - alert: TailgateIsPaused
        expr: max(tailgate_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Tailgate is paused, and guards no budget.
          description: "`tailgate resume` restores the guard."
          runbook: docs/runbook.md#alerts
      # These have the label `namespace` of the team that they are about, so that Alertmanager can route them to it.
      - alert: TailgateBudgetIsBroken
        expr: max by (tenant, budget) (tailgate_budget_pods_over) > 0
        for: 15m
        labels: {severity: warning, namespace: "{{ $labels.tenant }}"}
        annotations:
          summary: "{{ $value }} running pods are over the budget {{ $labels.tenant }}/{{ $labels.budget }}."
          description: "`kubectl describe degradationbudget` names them."
          runbook: docs/runbook.md#alerts
      - alert: TailgateBudgetHoldsPods
        expr: max by (tenant, budget) (tailgate_budget_pods_held) > 0
        for: 15m
        labels: {severity: warning, namespace: "{{ $labels.tenant }}"}
        annotations:
          summary: "{{ $value }} pods of the budget {{ $labels.tenant }}/{{ $labels.budget }} have no node."
          description: "The service is short of replicas. `kubectl describe pod` says why."
          runbook: docs/runbook.md#alerts
      - alert: TailgateBudgetSelectsNothing
        expr: max by (tenant, budget) (tailgate_budget_pods) == 0
        for: 1h
        labels: {severity: info, namespace: "{{ $labels.tenant }}"}
        annotations:
          summary: The budget {{ $labels.tenant }}/{{ $labels.budget }} selects no GPU pod.
          description: It protects nothing. Correct its selector, unless its workload is scaled to zero.
          runbook: docs/runbook.md#alerts
      - alert: TailgateTeamWaits
        expr: max by (tenant) (tailgate_tenant_longest_hold_seconds) > 15 * 60
        labels: {severity: info, namespace: "{{ $labels.tenant }}"}
        annotations:
          summary: A pod in {{ $labels.tenant }} has been held for {{ $value | humanizeDuration }}.
          description: "`kubectl describe pod` says why."
          runbook: docs/runbook.md#alerts
      - alert: TailgateMemoryIsShort
        expr: max(tailgate_pods_short_of_memory) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some running pods need more memory than their GPU has.
          description: "`tailgate top` shows them."
          runbook: docs/runbook.md#alerts
      - alert: TailgatePodWaits
        expr: max by (class) (tailgate_longest_hold_seconds) > 15 * 60
        labels: {severity: info}
        annotations:
          summary: A pod of class {{ $labels.class }} has been held for {{ $value | humanizeDuration }}.
          description: "`kubectl describe pod` says why."
          runbook: docs/runbook.md#alerts
