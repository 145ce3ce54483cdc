groups:
  - name: armproxy
    rules:
      - alert: ArmproxyDown
        expr: up{job="armproxy"} == 0
        for: 2m
        annotations:
          summary: The proxy does not answer, so jobs cannot reach Azure.
      - alert: ArmproxyLosesRecords
        expr: increase(armproxy_audit_failures_total[10m]) > 0
        annotations:
          summary: Audit records could not be written. Check the disk.
      - alert: ArmproxyRuleFails
        expr: increase(armproxy_rule_errors_total[10m]) > 0
        annotations:
          summary: The rule {{ $labels.rule }} raised an error or timed out.
      - alert: ArmproxyReloadFailed
        expr: increase(armproxy_reloads_total{applied="false"}[10m]) > 0
        annotations:
          summary: A reload failed, and the old rules are still in force.
      - alert: ArmproxyCaExpires
        expr: armproxy_ca_expiry_timestamp_seconds - time() < 60 * 86400
        annotations:
          summary: The CA expires within 60 days. Run `armproxy reload --renew-ca`.
      - alert: ArmproxyWritesWait
        expr: armproxy_waiting_writes > 0
        for: 30m
        annotations:
          summary: Writes have been waiting for half an hour. `armproxy status` says what for.
      - alert: ArmproxyIsSlow
        expr: histogram_quantile(0.9, rate(armproxy_added_latency_seconds_bucket[10m])) > 2.5
        for: 30m
        annotations:
          summary: The proxy adds more than 2.5 s to one call in ten.
