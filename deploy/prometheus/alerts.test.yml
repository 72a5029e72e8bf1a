# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: sustained lag fires, and a spike does not
    interval: 1m
    input_series:
      - {series: 'walrelay_lag_seconds{job="orders", instance="a"}', values: 0 6 66 0}
      - {series: 'walrelay_lag_seconds{job="orders", instance="b"}', values: 0 0 0 0}
      - {series: 'walrelay_lag_seconds{job="spike", instance="c"}', values: 5 5 30 0}
    alert_rule_test:
      - {alertname: WalrelayLagging, eval_time: 1m}
      - alertname: WalrelayLagging
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: orders, severity: critical}
            exp_annotations:
              summary: Events of orders are 1m 6s late.
              runbook_url: docs/runbook.md#walrelaylagging
      - {alertname: WalrelayLagging, eval_time: 3m}

  - name: a block links to the entry for its cause
    interval: 1m
    input_series:
      - {series: 'walrelay_blocked{job="orders", cause="slot"}', values: 0 1 1 0}
      - {series: 'walrelay_blocked{job="orders", cause="topic"}', values: 0 0 0 0}
    alert_rule_test:
      - alertname: WalrelayBlocked
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: orders, cause: slot, severity: critical}
            exp_annotations:
              summary: "A relay of orders requires an operator's action (cause: slot). Its /status has the remedy."
              runbook_url: docs/runbook.md#blocked-slot
      - {alertname: WalrelayBlocked, eval_time: 3m}

  - name: a gap fires for an hour, even when it precedes the first scrape
    interval: 1m
    input_series:
      - {series: 'walrelay_gaps_total{job="running"}', values: 0+0x69 1+0x80}
      - {series: 'walrelay_gaps_total{job="started"}', values: _x70 1+0x80}
      - {series: 'walrelay_gaps_total{job="healthy"}', values: 0+0x150}
    alert_rule_test:
      - {alertname: WalrelayGapDetected, eval_time: 69m}
      - alertname: WalrelayGapDetected
        eval_time: 71m
        exp_alerts:
          - exp_labels: {job: running, severity: warning}
            exp_annotations:
              summary: A relay of running detected a gap in the last hour. Rows deleted during it cannot be recovered.
              runbook_url: docs/runbook.md#walrelaygapdetected
          - exp_labels: {job: started, severity: warning}
            exp_annotations:
              summary: A relay of started detected a gap in the last hour. Rows deleted during it cannot be recovered.
              runbook_url: docs/runbook.md#walrelaygapdetected
      - {alertname: WalrelayGapDetected, eval_time: 135m}

  - name: a pipeline with only standbys or no relays fires, and a takeover does not
    interval: 1m
    input_series:
      - {series: 'walrelay_active{job="standbys", instance="a"}', values: 1 0 0 0}
      - {series: 'walrelay_active{job="exited", instance="b"}', values: 1 stale}
      - {series: 'walrelay_active{job="takeover", instance="c"}', values: 1 stale}
      - {series: 'walrelay_active{job="takeover", instance="d"}', values: 0 0 1 1}
    alert_rule_test:
      - {alertname: WalrelayNoActiveRelay, eval_time: 1m}
      - alertname: WalrelayNoActiveRelay
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: standbys, severity: critical}
            exp_annotations:
              summary: No relay of standbys is the leader, so events are not delivered and the slot retains WAL.
              runbook_url: docs/runbook.md#walrelaynoactiverelay
          - exp_labels: {job: exited, severity: critical}
            exp_annotations:
              summary: No relay of exited is the leader, so events are not delivered and the slot retains WAL.
              runbook_url: docs/runbook.md#walrelaynoactiverelay

  - name: a limited slot fires past half its limit, and an unlimited one past 10 GiB
    interval: 1m
    input_series:
      - {series: 'walrelay_retained_wal_bytes{job="near-limit"}', values: 3221225472+0x6}
      - {series: 'walrelay_wal_headroom_bytes{job="near-limit"}', values: 1073741824+0x6}
      - {series: 'walrelay_retained_wal_bytes{job="below-limit"}', values: 21474836480+0x6}
      - {series: 'walrelay_wal_headroom_bytes{job="below-limit"}', values: 85899345920+0x6}
      - {series: 'walrelay_retained_wal_bytes{job="unlimited"}', values: 21474836480+0x6}
      - {series: 'walrelay_retained_wal_bytes{job="small"}', values: 16777216+0x6}
    alert_rule_test:
      - alertname: WalrelayWalHeadroomLow
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: near-limit, severity: critical}
            exp_annotations:
              summary: After 1GiB more of WAL, the slot of near-limit may be invalidated.
              runbook_url: docs/runbook.md#walrelaywalheadroomlow
      - alertname: WalrelayWalRetained
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: unlimited, severity: warning}
            exp_annotations:
              summary: The slot of unlimited retains 20GiB of WAL, with no limit.
              runbook_url: docs/runbook.md#walrelaywalretained

  - name: dead letters are counted once, though leader and standby both report them
    interval: 1m
    input_series:
      - {series: 'walrelay_dead_letters{job="orders", instance="a"}', values: 0 3 3 0}
      - {series: 'walrelay_dead_letters{job="orders", instance="b"}', values: 0 3 3 0}
    alert_rule_test:
      - alertname: WalrelayDeadLetters
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: orders, severity: warning}
            exp_annotations:
              summary: "Dead letters of orders: 3."
              runbook_url: docs/runbook.md#walrelaydeadletters
      - {alertname: WalrelayDeadLetters, eval_time: 3m}

  - name: measurements that keep failing fire, and one failure does not
    interval: 1m
    input_series:
      - {series: 'walrelay_errors_total{job="failing", stage="measuring"}', values: 0+30x12}
      - {series: 'walrelay_errors_total{job="once", stage="measuring"}', values: 0 1+0x11}
      - {series: 'walrelay_errors_total{job="once", stage="kafka"}', values: 0+30x12}
    alert_rule_test:
      - alertname: WalrelayNotMeasuring
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: failing, severity: warning}
            exp_annotations:
              summary: A relay of failing cannot measure the slot or a consumer group, so other alerts may not fire.
              runbook_url: docs/runbook.md#walrelaynotmeasuring
