# promtool test rules alerts_test.yml
#
# Each test has a method that must fire the alert beside some that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a stuck holder, until it ends
    interval: 1m
    input_series:
      - series: 'dist_lock_oldest_hold_age_seconds{job="shop", instance="a", name="Stuck"}'
        values: 0 25 85 0
      - series: 'dist_lock_oldest_hold_age_seconds{job="shop", instance="a", name="Slow"}'
        values: 30x3
    alert_rule_test:
      - {eval_time: 1m, alertname: LockHeldTooLong, exp_alerts: []}
      - eval_time: 2m
        alertname: LockHeldTooLong
        exp_alerts:
          - exp_labels: {severity: critical, job: shop, instance: a, name: Stuck}
            exp_annotations:
              summary: "Stuck on a has held its lock for 1m 25s"
              action: Open /debug/locks on that instance, or run lockctl list -older 30s. End what the call is stuck on, or restart the process.
      - {eval_time: 3m, alertname: LockHeldTooLong, exp_alerts: []}

  - name: a loss at 20m, also in a process that is scraped only once
    interval: 1m
    input_series:
      - series: 'dist_lock_last_lost_timestamp_seconds{job="shop", instance="a", name="Running"}'
        values: 0x19 1200x20
      - series: 'dist_lock_last_lost_timestamp_seconds{job="shop", instance="a", name="Brief"}'
        values: _x20 1200 stale
      - series: 'dist_lock_last_lost_timestamp_seconds{job="shop", instance="a", name="Never"}'
        values: 0x40
    alert_rule_test:
      - {eval_time: 19m, alertname: LockLost, exp_alerts: []}
      - eval_time: 30m
        alertname: LockLost
        exp_alerts:
          - exp_labels: {severity: critical, job: shop, instance: a, name: Running}
            exp_annotations:
              summary: "Running on a lost its lock"
              action: &LockLost Search that instance's log for "lock lost", which gives the key and the cause. Check that key's data, since two calls may have overlapped.
          - exp_labels: {severity: critical, job: shop, instance: a, name: Brief}
            exp_annotations:
              summary: "Brief on a lost its lock"
              action: *LockLost
      - {eval_time: 36m, alertname: LockLost, exp_alerts: []}

  - name: an unknown outcome at 20m, also in a process that is scraped only once
    interval: 1m
    input_series:
      - series: 'dist_lock_last_outcome_unknown_timestamp_seconds{job="shop", instance="a", name="Running"}'
        values: 0x19 1200x20
      - series: 'dist_lock_last_outcome_unknown_timestamp_seconds{job="shop", instance="a", name="Brief"}'
        values: _x20 1200 stale
      - series: 'dist_lock_last_outcome_unknown_timestamp_seconds{job="shop", instance="a", name="Never"}'
        values: 0x40
    alert_rule_test:
      - {eval_time: 19m, alertname: LockOutcomeUnknown, exp_alerts: []}
      - eval_time: 30m
        alertname: LockOutcomeUnknown
        exp_alerts:
          - exp_labels: {severity: critical, job: shop, instance: a, name: Running}
            exp_annotations:
              summary: "Running on a may or may not have had its effect"
              action: &LockOutcomeUnknown Run lockctl records, find out what happened, and record it with lockctl resolve. The record stays unknown after this alert ends.
          - exp_labels: {severity: critical, job: shop, instance: a, name: Brief}
            exp_annotations:
              summary: "Brief on a may or may not have had its effect"
              action: *LockOutcomeUnknown
      - {eval_time: 36m, alertname: LockOutcomeUnknown, exp_alerts: []}

  - name: an outage from 10m, after a blip
    interval: 1m
    input_series:
      - series: 'dist_lock_failure_total{job="shop", name="Pay", reason="unavailable"}'
        values: 0 0 5x7 5+5x10
      - series: 'dist_lock_failure_total{job="shop", name="Pay", reason="busy"}'
        values: 0+50x20
    alert_rule_test:
      - {eval_time: 4m, alertname: LockStoreUnavailable, exp_alerts: []}
      - {eval_time: 6m, alertname: LockStoreUnavailable, exp_alerts: []}
      - eval_time: 15m
        alertname: LockStoreUnavailable
        exp_alerts:
          - exp_labels: {severity: critical, job: shop, reason: unavailable}
            exp_annotations:
              summary: "shop cannot take locks: unavailable"
              action: Search the log for "lock store unavailable" or "lock refused", which gives the store's answer, and repair the store.

  - name: 2% of waits over 1s, against 0.5%
    interval: 1m
    input_series:
      - series: 'dist_lock_acquire_duration_seconds_bucket{job="shop", name="Slow", le="1"}'
        values: 0+980x10
      - series: 'dist_lock_acquire_duration_seconds_bucket{job="shop", name="Slow", le="2.5"}'
        values: 0+1000x10
      - series: 'dist_lock_acquire_duration_seconds_bucket{job="shop", name="Slow", le="+Inf"}'
        values: 0+1000x10
      - series: 'dist_lock_acquire_duration_seconds_bucket{job="shop", name="Fine", le="1"}'
        values: 0+995x10
      - series: 'dist_lock_acquire_duration_seconds_bucket{job="shop", name="Fine", le="2.5"}'
        values: 0+1000x10
      - series: 'dist_lock_acquire_duration_seconds_bucket{job="shop", name="Fine", le="+Inf"}'
        values: 0+1000x10
    alert_rule_test:
      - {eval_time: 4m, alertname: LockAcquireSlow, exp_alerts: []}
      - eval_time: 10m
        alertname: LockAcquireSlow
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, name: Slow}
            exp_annotations:
              summary: "Slow waits over 1s for its lock (p99)"
              action: Run lockctl list. If a key has waiters, shorten its holds or split the key. If none has, check the store's latency.

  - name: 2% of holds over 10s, against 0.5%
    interval: 1m
    input_series:
      - series: 'dist_lock_hold_duration_seconds_bucket{job="shop", name="Slow", le="10"}'
        values: 0+980x10
      - series: 'dist_lock_hold_duration_seconds_bucket{job="shop", name="Slow", le="30"}'
        values: 0+1000x10
      - series: 'dist_lock_hold_duration_seconds_bucket{job="shop", name="Slow", le="+Inf"}'
        values: 0+1000x10
      - series: 'dist_lock_hold_duration_seconds_bucket{job="shop", name="Fine", le="10"}'
        values: 0+995x10
      - series: 'dist_lock_hold_duration_seconds_bucket{job="shop", name="Fine", le="30"}'
        values: 0+1000x10
      - series: 'dist_lock_hold_duration_seconds_bucket{job="shop", name="Fine", le="+Inf"}'
        values: 0+1000x10
    alert_rule_test:
      - {eval_time: 4m, alertname: LockHoldSlow, exp_alerts: []}
      - eval_time: 10m
        alertname: LockHoldSlow
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, name: Slow}
            exp_annotations:
              summary: "Slow holds its lock for over 10s (p99)"
              action: Find the slow step under the method's lock.hold span. Give it a timeout, or move it out of the lock.

  - name: failures up by 70% from 40m, against 40% and a mere handful
    interval: 1m
    input_series:
      - series: 'dist_lock_failure_total{job="shop", name="Rising", reason="busy"}'
        values: 0+10x40 417+17x20
      - series: 'dist_lock_failure_total{job="shop", name="Creeping", reason="busy"}'
        values: 0+10x40 414+14x20
      - series: 'dist_lock_failure_total{job="shop", name="Rare", reason="busy"}'
        values: 0x40 1+1x20
      - series: 'dist_lock_failure_total{job="shop", name="New", reason="busy"}'
        values: _x45 0+10x15
    alert_rule_test:
      - {eval_time: 40m, alertname: LockFailuresRising, exp_alerts: []}
      - eval_time: 55m
        alertname: LockFailuresRising
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, name: Rising}
            exp_annotations:
              summary: "Lock failures of Rising are up by half"
              action: &LockFailuresRising Read the reason on the dashboard's panel Failures, and follow the runbook's table for it.
          - exp_labels: {severity: warning, job: shop, name: New}
            exp_annotations:
              summary: "Lock failures of New are up by half"
              action: *LockFailuresRising

  - name: renewals tripled from 40m, against steady ones and one long job
    interval: 1m
    input_series:
      - series: 'dist_lock_watchdog_renew_total{job="shop", name="Tripled"}'
        values: 0+20x40 860+60x20
      - series: 'dist_lock_watchdog_renew_total{job="shop", name="Steady"}'
        values: 0+100x61
      - series: 'dist_lock_watchdog_renew_total{job="shop", name="Job"}'
        values: 0x40 6+6x20
    alert_rule_test:
      - {eval_time: 40m, alertname: LockRenewalsHigh, exp_alerts: []}
      - eval_time: 55m
        alertname: LockRenewalsHigh
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, name: Tripled}
            exp_annotations:
              summary: "Lease renewals of Tripled have doubled"
              action: More calls than usual run long. Run lockctl list -older 10s, and look for what they all wait on.

  # These are the series of the first release. test/monitoring/jobs_test.go takes today's from the runtime.
  - name: jobs that run every five minutes
    interval: 5m
    input_series:
      - series: 'dist_lock_failure_total{job="shop", name="Down", reason="unavailable"}'
        values: 0+1x12
      - series: 'dist_lock_failure_total{job="shop", name="Down", reason="lost"}'
        values: 0x12
      - series: 'dist_lock_hold_duration_seconds_count{job="shop", name="Down"}'
        values: 0x12
      - series: 'dist_lock_replay_total{job="shop", name="Down"}'
        values: 0x12
      - series: 'dist_lock_failure_total{job="shop", name="Overruns", reason="unavailable"}'
        values: 0x12
      - series: 'dist_lock_failure_total{job="shop", name="Overruns", reason="lost"}'
        values: 0+1x12
      - series: 'dist_lock_hold_duration_seconds_count{job="shop", name="Overruns"}'
        values: 0+1x12
      - series: 'dist_lock_replay_total{job="shop", name="Overruns"}'
        values: 0x12
      - series: 'dist_lock_failure_total{job="shop", name="Sometimes", reason="unavailable"}'
        values: 0+1x12
      - series: 'dist_lock_failure_total{job="shop", name="Sometimes", reason="lost"}'
        values: 0x12
      - series: 'dist_lock_hold_duration_seconds_count{job="shop", name="Sometimes"}'
        values: 0+1x12
      - series: 'dist_lock_replay_total{job="shop", name="Sometimes"}'
        values: 0x12
      - series: 'dist_lock_failure_total{job="shop", name="Leads", reason="unavailable"}'
        values: 0+1x12
      - series: 'dist_lock_leader{job="shop", name="Leads"}'
        values: 1x12
      - series: 'dist_lock_failure_total{job="shop", name="Impatient", reason="canceled"}'
        values: 0+1x12
    alert_rule_test:
      - {eval_time: 15m, alertname: LockNeverSucceeds, exp_alerts: []}
      - eval_time: 30m
        alertname: LockNeverSucceeds
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, name: Down}
            exp_annotations:
              summary: "Every call of Down has failed lately"
              action: &LockNeverSucceeds Read the reason on the dashboard's panel Failures, and follow the runbook's table for it.
          - exp_labels: {severity: warning, job: shop, name: Overruns}
            exp_annotations:
              summary: "Every call of Overruns has failed lately"
              action: *LockNeverSucceeds
