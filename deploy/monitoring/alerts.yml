# Prometheus alert rules for rowferry. docs/reference/metrics.md explains each metric, and
# docs/troubleshooting.md each halt code. The limits behind rowferry_attention are rowferry's own, so
# that an alert, the status page and `rowferry status` agree; docs/monitoring.md lists them.
groups:
  - name: rowferry
    rules:
      - alert: RowferryDown
        # `rowferry run` exits when it halts, so this is how its halts show.
        expr: up{job="rowferry"} == 0 or absent(up{job="rowferry"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "rowferry {{ $labels.instance }} does not answer"
          description: "Unless a worker has taken its connectors, their log is piling up. Read the end of its log."

      - alert: RowferryHalted
        # One whose settings cannot be read has no code here.
        expr: rowferry_halted == 1 or ignoring (code, reason, severity) rowferry_attention{reason="halted"}
        labels: {severity: critical}
        annotations:
          summary: "Connector {{ $labels.connector }} has halted{{ with $labels.code }} with {{ . }}{{ end }}"
          description: "The status page and the connector's status have the cause and the remedy."

      - alert: RowferryFailed
        expr: max by (group) (rowferry_cluster_connectors{state="FAILED"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} connectors of group {{ $labels.group }} have failed"
          description: "Their status has the cause."

      - alert: RowferryNotStreaming
        expr: sum without (reason, severity) (rowferry_attention{reason=~"retrying|stalled"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Connector {{ $labels.connector }} is retrying or stalled"
          description: "Its health names the server that it is waiting for. It goes on by itself once that is mended."

      - alert: RowferryUnassigned
        expr: min by (group) (sum without (state) (rowferry_cluster_connectors{state=~"UNASSIGNED|RESTARTING"})) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} connectors of group {{ $labels.group }} have not started"
          description: "Read their status, and see whether the workers can reach Kafka."

      - alert: RowferrySlotRunningOut
        expr: rowferry_log_room_bytes and ignoring (reason, severity) rowferry_attention{reason="slot-running-out"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The slot of {{ $labels.connector }} will be lost after {{ $value | humanize1024 }}B more of log"
          description: "Get the connector streaming, or raise max_slot_wal_keep_size."

      - alert: RowferryLogExpiring
        expr: rowferry_log_room_seconds and ignoring (reason, severity) rowferry_attention{reason="log-expiring"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The log that {{ $labels.connector }} needs can expire in {{ $value | humanizeDuration }}"
          description: "Get the connector streaming, or raise binlog_expire_logs_seconds or idle_replication_slot_timeout."

      - alert: RowferryLogAtRisk
        expr: sum without (reason, severity) (rowferry_attention{reason=~"log-at-risk|slot-running-out|log-expiring"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Connector {{ $labels.connector }} has used over half of the log that its database will keep"
          description: "Its status names the limit."

      - alert: RowferryRetainingLog
        expr: rowferry_retained_log_bytes and ignoring (reason, severity) rowferry_attention{reason="log-retained"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Connector {{ $labels.connector }} holds {{ $value | humanize1024 }}B of log on its database"
          description: "It is paused, halted or behind, or a transaction has been open for long. Watch the database's disk."

      - alert: RowferryLagging
        expr: rowferry_lag_seconds and ignoring (reason, severity) rowferry_attention{reason="lagging"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Connector {{ $labels.connector }} is {{ $value | humanizeDuration }} behind"
          description: "It streams, but has not caught up. Look at its commit times and its CPU."

      - alert: RowferryFarBehind
        expr: rowferry_lag_seconds and ignoring (reason, severity) rowferry_attention{reason="far-behind"}
        labels: {severity: critical}
        annotations:
          summary: "Connector {{ $labels.connector }} is {{ $value | humanizeDuration }} behind"
          description: "MySQL drops its binlog after binlog_expire_logs_seconds, whether or not it has been read."

      - alert: RowferryRetryingOften
        expr: increase(rowferry_retries_total[30m]) > 10 and ignoring (state) rowferry_connector_state{state="streaming"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Connector {{ $labels.connector }} has retried often in the last half hour"
          description: "Its log has a warning for each fault."

      - alert: RowferrySlowCommits
        expr: histogram_quantile(0.99, rate(rowferry_commit_duration_seconds_bucket[10m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Kafka takes {{ $value | humanizeDuration }} over commits of {{ $labels.connector }}"
          description: "Look at the brokers' load, and at the network on the way to them."

      - alert: RowferryBackfillStuck
        expr: rowferry_backfill_idle_seconds and ignoring (reason, severity) rowferry_attention{reason="backfill-stuck"}
        labels: {severity: warning}
        annotations:
          summary: "The backfill of {{ $labels.connector }} has not moved for {{ $value | humanizeDuration }}"
          description: "It may be waiting for the stream to catch up, or be reading a large table with no key."

      - alert: RowferryTableUncaptured
        expr: rowferry_uncaptured_tables and ignoring (reason, severity) rowferry_attention{reason="uncaptured"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} selected tables of {{ $labels.connector }} do not reach Kafka whole"
          description: "Run rowferry status for each cause and remedy."

      - alert: RowferryDrift
        expr: rowferry_drifted_tables and ignoring (reason, severity) rowferry_attention{reason="drift"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tables of {{ $labels.connector }} may differ from their topics, and cannot be healed"
          description: "Run rowferry status for each cause. Mend it and run rowferry heal, or run rowferry heal --dismiss."

      - alert: RowferryNeedsAttention
        # Every reason that has no alert above, with its own severity. Several workers may report one.
        expr: >-
          max without (instance, pod) (rowferry_attention{
            reason!~"halted|retrying|stalled|unassigned|slot-running-out|log-expiring|log-at-risk",
            reason!~"log-retained|lagging|far-behind|backfill-stuck|uncaptured|drift"})
        for: 1m
        annotations:
          summary: "Connector {{ $labels.connector }} needs attention: {{ $labels.reason }}"
          description: "The status page and rowferry status have the cause and the remedy."

      - alert: RowferryTransactionSplit
        expr: increase(rowferry_split_transactions_total[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: "Connector {{ $labels.connector }} has delivered a transaction in parts"
          description: "Nothing is lost. To keep such transactions whole, raise transaction.timeout.ms."

      - alert: RowferryValuesAltered
        expr: increase(rowferry_altered_values_total[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: "Connector {{ $labels.connector }} has written values inexactly: {{ $labels.kind }}"
          description: "The manual names the setting that keeps them. If the loss is meant, leave that kind out of this rule."
