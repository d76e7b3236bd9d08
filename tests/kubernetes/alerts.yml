# Unit tests of the alert rules: promtool test rules tests/kubernetes/alerts.yml
# Each check lists every alert that fires at that time, so it also shows that the others do not.
rule_files: [../../deploy/monitoring/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a worker that stays away pages, and one that restarts does not
    interval: 1m
    input_series:
      - &up {series: 'up{job="rowferry", instance="a"}', values: 1+0x90}
      - {series: 'up{job="rowferry", instance="b"}', values: 1 0 0 1 0+0x5}
    promql_expr_test:
      - expr: &firing count by (alertname, connector, group) (ALERTS{alertstate="firing"})
        eval_time: 2m
      - expr: *firing
        eval_time: 5m
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryDown"}'}

  - name: so does a job that has no target
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryDown"}'}

  - name: a halt pages at once, and ends with its series
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_halted{connector="shop", code="slot-lost"}', values: _ 1 1 stale}
      - {series: 'rowferry_attention{connector="shop", reason="halted", severity="critical"}', values: _ 1 1 stale}
      - {series: 'rowferry_attention{connector="unreadable", reason="halted", severity="critical"}', values: _ 1 1 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryHalted", connector="shop"}'}
          - {value: 1, labels: '{alertname="RowferryHalted", connector="unreadable"}'}
      - expr: *firing
        eval_time: 3m

  - name: a failure that two workers report pages once
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_cluster_connectors{group="g", instance="a", state="FAILED"}', values: 1+0x5}
      - {series: 'rowferry_cluster_connectors{group="g", instance="b", state="FAILED"}', values: 1+0x5}
      - {series: 'rowferry_cluster_connectors{group="g", instance="a", state="PAUSED"}', values: 3+0x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryFailed", group="g"}'}

  - name: a connector is unassigned only if every worker says so
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_cluster_connectors{group="g", instance="a", state="UNASSIGNED"}', values: 1+0x20}
      - {series: 'rowferry_cluster_connectors{group="g", instance="b", state="UNASSIGNED"}', values: 0+0x9 1+0x2 0+0x7}
      - {series: 'rowferry_cluster_connectors{group="g", instance="b", state="RESTARTING"}', values: 0+0x12 1+0x7}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryUnassigned", group="g"}'}

  - name: going from one unwell state to another does not restart the wait
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_attention{connector="shop", reason="retrying", severity="warning"}', values: 1 stale 1 stale _ _}
      - {series: 'rowferry_attention{connector="shop", reason="stalled", severity="warning"}', values: _ 1 stale 1 1 stale}
      - {series: 'rowferry_attention{connector="shop", reason="stalled", severity="critical"}', values: _ _ _ _ _ 1}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryNotStreaming", connector="shop"}'}

  - name: a slot that is at risk warns, and pages too once it is running out
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_log_room_bytes{connector="shop"}', values: 400 300 240 240}
      - {series: 'rowferry_attention{connector="shop", reason="log-at-risk", severity="warning"}', values: 1 1 stale}
      - {series: 'rowferry_attention{connector="shop", reason="slot-running-out", severity="critical"}', values: _ _ 1 1}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryLogAtRisk", connector="shop"}'}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryLogAtRisk", connector="shop"}'}
          - {value: 1, labels: '{alertname="RowferrySlotRunningOut", connector="shop"}'}

  - name: a short expiry pages only once the log is at risk
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_log_room_seconds{connector="shop"}', values: 3600+0x5}
      - {series: 'rowferry_attention{connector="shop", reason="log-expiring", severity="critical"}', values: _ _ _ 1 1}
      - {series: 'rowferry_log_room_seconds{connector="weekly"}', values: 86400+0x5}
      - {series: 'rowferry_attention{connector="weekly", reason="log-at-risk", severity="warning"}', values: 1+0x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryLogAtRisk", connector="weekly"}'}
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryLogAtRisk", connector="weekly"}'}
          - {value: 1, labels: '{alertname="RowferryLogAtRisk", connector="shop"}'}
          - {value: 1, labels: '{alertname="RowferryLogExpiring", connector="shop"}'}

  - name: over 10 GiB of log is held
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_retained_log_bytes{connector="shop"}', values: 11e9+0x10}
      - {series: 'rowferry_attention{connector="shop", reason="log-retained", severity="warning"}', values: 1+0x10}
      - {series: 'rowferry_retained_log_bytes{connector="less"}', values: 10e9+0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryRetainingLog", connector="shop"}'}

  - name: lag warns while streaming, and pages after a day in any state
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_lag_seconds{connector="shop"}', values: 301+0x10}
      - {series: 'rowferry_attention{connector="shop", reason="lagging", severity="warning"}', values: 1+0x10}
      - {series: 'rowferry_lag_seconds{connector="paused"}', values: 85900+60x10}
      - {series: 'rowferry_attention{connector="paused", reason="far-behind", severity="critical"}', values: _x9 1 1}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryFarBehind", connector="paused"}'}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryFarBehind", connector="paused"}'}
          - {value: 1, labels: '{alertname="RowferryLagging", connector="shop"}'}

  - name: retries warn only if they are frequent and the connector streams
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_retries_total{connector="shop"}', values: 0+1x30}
      - {series: 'rowferry_connector_state{connector="shop", state="streaming"}', values: 1+0x30}
      - {series: 'rowferry_retries_total{connector="rare"}', values: 0+0x10 5+0x20}
      - {series: 'rowferry_connector_state{connector="rare", state="streaming"}', values: 1+0x30}
      - {series: 'rowferry_retries_total{connector="paused"}', values: 0+1x30}
      - {series: 'rowferry_connector_state{connector="paused", state="streaming"}', values: 0+0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryRetryingOften", connector="shop"}'}

  - name: one commit in ten is slow
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_commit_duration_seconds_bucket{connector="shop", le="1.0"}', values: 0+90x15}
      - {series: 'rowferry_commit_duration_seconds_bucket{connector="shop", le="10.0"}', values: 0+100x15}
      - {series: 'rowferry_commit_duration_seconds_bucket{connector="shop", le="+Inf"}', values: 0+100x15}
      - {series: 'rowferry_commit_duration_seconds_bucket{connector="quick", le="1.0"}', values: 0+999x15}
      - {series: 'rowferry_commit_duration_seconds_bucket{connector="quick", le="10.0"}', values: 0+1000x15}
      - {series: 'rowferry_commit_duration_seconds_bucket{connector="quick", le="+Inf"}', values: 0+1000x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferrySlowCommits", connector="shop"}'}

  - name: a backfill stands still for half an hour
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_backfill_idle_seconds{connector="shop"}', values: 0+60x31}
      - {series: 'rowferry_attention{connector="shop", reason="backfill-stuck", severity="warning"}', values: _x31 1}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryBackfillStuck", connector="shop"}'}

  - name: tables need a person
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_uncaptured_tables{connector="shop"}', values: 1+0x5}
      - {series: 'rowferry_drifted_tables{connector="shop"}', values: 2+0x5}
      - {series: 'rowferry_attention{connector="shop", reason="uncaptured", severity="warning"}', values: 1+0x5}
      - {series: 'rowferry_attention{connector="shop", reason="drift", severity="warning"}', values: 1+0x5}
      - {series: 'rowferry_uncaptured_tables{connector="well"}', values: 0+0x5}
      - {series: 'rowferry_drifted_tables{connector="well"}', values: 0+0x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryTableUncaptured", connector="shop"}'}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryTableUncaptured", connector="shop"}'}
          - {value: 1, labels: '{alertname="RowferryDrift", connector="shop"}'}

  - name: any other reason alerts once, with its own severity
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_attention{connector="shop", reason="cannot-resume", severity="critical"}', values: 1+0x2}
      - {series: 'rowferry_attention{connector="shop", reason="backfill-blocked", severity="warning"}', values: 1+0x2}
      - {series: 'rowferry_attention{connector="far", instance="a", reason="silent", severity="critical"}', values: 1+0x2}
      - {series: 'rowferry_attention{connector="far", instance="b", reason="silent", severity="critical"}', values: 1+0x2}
      - {series: 'rowferry_attention{connector="new", reason="unassigned", severity="warning"}', values: 1+0x2}
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
      - expr: count by (alertname, reason, severity) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryNeedsAttention", reason="cannot-resume", severity="critical"}'}
          - {value: 1, labels: '{alertname="RowferryNeedsAttention", reason="backfill-blocked", severity="warning"}'}
          - {value: 1, labels: '{alertname="RowferryNeedsAttention", reason="silent", severity="critical"}'}

  - name: a split and an altered value are reported for an hour, and not again after a restart
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_split_transactions_total{connector="shop"}', values: 0 0 1+0x65 0+0x10}
      - {series: 'rowferry_altered_values_total{connector="shop", kind="zero_date"}', values: 0 0 3+0x65 0+0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryTransactionSplit", connector="shop"}'}
          - {value: 1, labels: '{alertname="RowferryValuesAltered", connector="shop"}'}
      - expr: *firing
        eval_time: 59m
        exp_samples:
          - {value: 1, labels: '{alertname="RowferryTransactionSplit", connector="shop"}'}
          - {value: 1, labels: '{alertname="RowferryValuesAltered", connector="shop"}'}
      - expr: *firing
        eval_time: 70m

  - name: a notification names the connector and gives sizes in words
    interval: 1m
    input_series:
      - *up
      - {series: 'rowferry_attention{connector="shop", reason="slot-running-out", severity="critical"}', values: 1+0x1}
      - {series: 'rowferry_log_room_bytes{connector="shop"}', values: 67108864+0x1}
    alert_rule_test:
      - alertname: RowferrySlotRunningOut
        eval_time: 1m
        exp_alerts:
          - exp_labels: {connector: shop, severity: critical}
            exp_annotations:
              summary: The slot of shop will be lost after 64MiB more of log
              description: Get the connector streaming, or raise max_slot_wal_keep_size.
