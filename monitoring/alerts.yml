# Prometheus alerts on the metrics of runtime/lockprom.
# docs/runbook.md has a section for each; alerts_test.yml tests them.
groups:
  - name: lockgen
    rules:
      - alert: LockHeldTooLong
        expr: dist_lock_oldest_hold_age_seconds > 30
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} has held its lock for {{ $value | humanizeDuration }}"
          action: Open /debug/locks on that instance, or run lockctl list -older 30s. End what the call is stuck on, or restart the process.

      # This alert and the next use a timestamp, since increase() would miss an event
      # that came before a new process was first scraped. max_over_time keeps
      # them firing after that process has gone.
      - alert: LockLost
        expr: time() - max_over_time(dist_lock_last_lost_timestamp_seconds[15m]) < 15 * 60
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} lost its lock"
          action: Search that instance's log for "lock lost", which gives the key and the cause. Check that key's data, since two calls may have overlapped.

      - alert: LockOutcomeUnknown
        expr: time() - max_over_time(dist_lock_last_outcome_unknown_timestamp_seconds[15m]) < 15 * 60
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} may or may not have had its effect"
          action: Run lockctl records, find out what happened, and record it with lockctl resolve. The record stays unknown after this alert ends.

      - alert: LockStoreUnavailable
        expr: sum by (job, reason) (rate(dist_lock_failure_total{reason=~"unavailable|refused"}[2m])) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} cannot take locks: {{ $labels.reason }}"
          action: Search the log for "lock store unavailable" or "lock refused", which gives the store's answer, and repair the store.

      - alert: LockAcquireSlow
        expr: histogram_quantile(0.99, sum by (job, name, le) (rate(dist_lock_acquire_duration_seconds_bucket[5m]))) > 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} waits over 1s for its lock (p99)"
          action: Run lockctl list. If a key has waiters, shorten its holds or split the key. If none has, check the store's latency.

      - alert: LockHoldSlow
        expr: histogram_quantile(0.99, sum by (job, name, le) (rate(dist_lock_hold_duration_seconds_bucket[5m]))) > 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} holds its lock for over 10s (p99)"
          action: Find the slow step under the method's lock.hold span. Give it a timeout, or move it out of the lock.

      # The minimum counts keep a rise from 2 to 4 from firing. With "unless", a method that
      # did not exist in the earlier window counts as rising.
      - alert: LockFailuresRising
        expr: |
          sum by (job, name) (increase(dist_lock_failure_total[15m])) >= 20
          unless
          sum by (job, name) (increase(dist_lock_failure_total[15m]))
            <= 1.5 * sum by (job, name) (increase(dist_lock_failure_total[15m] offset 15m))
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Lock failures of {{ $labels.name }} are up by half"
          action: Read the reason on the dashboard's panel Failures, and follow the runbook's table for it.

      # For a method that is called too seldom for the alerts above, such as a job.
      # A call that fails after it has got its keys counts as a hold too, so it is
      # subtracted. The first release has no counter for that, and shows only its losses.
      # Failures that are the caller's own doing, such as a cancelled context, do not count.
      - alert: LockNeverSucceeds
        expr: |
          sum by (job, name) (increase(dist_lock_failure_total{reason=~"busy|unavailable|lost|bad_key|upgrade|refused|outcome_unknown"}[30m])) >= 3
          unless
          sum by (job, name) (increase(dist_lock_hold_duration_seconds_count[30m]))
            + sum by (job, name) (increase(dist_lock_replay_total[30m]))
            - sum by (job, name) (
                increase(dist_lock_hold_failure_total[30m])
                or ignoring (reason) increase(dist_lock_failure_total{reason="lost"}[30m])
              ) >= 0.5
          unless
          sum by (job, name) (dist_lock_leader) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Every call of {{ $labels.name }} has failed lately"
          action: Read the reason on the dashboard's panel Failures, and follow the runbook's table for it.

      - alert: LockRenewalsHigh
        expr: |
          sum by (job, name) (increase(dist_lock_watchdog_renew_total[15m])) >= 300
          unless
          sum by (job, name) (increase(dist_lock_watchdog_renew_total[15m]))
            <= 2 * sum by (job, name) (increase(dist_lock_watchdog_renew_total[15m] offset 15m))
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Lease renewals of {{ $labels.name }} have doubled"
          action: More calls than usual run long. Run lockctl list -older 10s, and look for what they all wait on.
