# A pipeline is one `job` in one `namespace`: a leader and its standbys. Give each pipeline a job of its own.
# Prefix each runbook_url with the URL of your copy of the docs.
groups:
  - name: walrelay
    rules:
      - alert: WalrelayLagging
        expr: max by (namespace, job) (walrelay_lag_seconds) > 5
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Events of {{ $labels.job }} are {{ $value | humanizeDuration }} late."
          runbook_url: docs/runbook.md#walrelaylagging

      - alert: WalrelayBlocked
        expr: max by (namespace, job, cause) (walrelay_blocked) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "A relay of {{ $labels.job }} requires an operator's action (cause: {{ $labels.cause }}). Its /status has the remedy."
          runbook_url: "docs/runbook.md#blocked-{{ $labels.cause }}"

      # A relay can detect a gap before its first scrape, which increase() alone would miss.
      - alert: WalrelayGapDetected
        expr: >-
          max by (namespace, job) (
            increase(walrelay_gaps_total[1h]) > 0
            or (walrelay_gaps_total > 0 unless walrelay_gaps_total offset 1h)
          )
        labels:
          severity: warning
        annotations:
          summary: "A relay of {{ $labels.job }} detected a gap in the last hour. Rows deleted during it cannot be recovered."
          runbook_url: docs/runbook.md#walrelaygapdetected

      # A relay that has exited exports no series, so every pipeline that reported within the last day counts.
      - alert: WalrelayNoActiveRelay
        expr: >-
          count by (namespace, job) (last_over_time(walrelay_active[1d]))
          unless on (namespace, job) walrelay_active == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "No relay of {{ $labels.job }} is the leader, so events are not delivered and the slot retains WAL."
          runbook_url: docs/runbook.md#walrelaynoactiverelay

      - alert: WalrelayWalHeadroomLow
        expr: min by (namespace, job) (walrelay_wal_headroom_bytes < walrelay_retained_wal_bytes)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "After {{ $value | humanize1024 }}B more of WAL, the slot of {{ $labels.job }} may be invalidated."
          runbook_url: docs/runbook.md#walrelaywalheadroomlow

      # Without max_slot_wal_keep_size there is no headroom metric, and the limit is the server's disk.
      - alert: WalrelayWalRetained
        expr: max by (namespace, job) (walrelay_retained_wal_bytes unless walrelay_wal_headroom_bytes) > 10 * 2^30
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The slot of {{ $labels.job }} retains {{ $value | humanize1024 }}B of WAL, with no limit."
          runbook_url: docs/runbook.md#walrelaywalretained

      - alert: WalrelayDeadLetters
        expr: max by (namespace, job) (walrelay_dead_letters) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Dead letters of {{ $labels.job }}: {{ $value }}."
          runbook_url: docs/runbook.md#walrelaydeadletters

      - alert: WalrelayNotMeasuring
        expr: sum by (namespace, job) (rate(walrelay_errors_total{stage="measuring"}[2m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "A relay of {{ $labels.job }} cannot measure the slot or a consumer group, so other alerts may not fire."
          runbook_url: docs/runbook.md#walrelaynotmeasuring
