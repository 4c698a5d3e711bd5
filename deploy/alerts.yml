# Alerts on Millrace's own metrics, for rule_files in prometheus.yml. docs/monitoring.md says what to
# do about each. Only MillraceDown depends on the name of the scrape job.
groups:
  - name: millrace-process
    rules:
      - alert: MillraceDown
        expr: up{job=~".*millrace.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Millrace at {{ $labels.instance }} cannot be scraped."

      - alert: MillraceNotReady
        expr: millrace_ready == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Millrace at {{ $labels.instance }} has been replaying its WAL for 15 minutes."

      - alert: MillraceRefilling
        expr: millrace_refilling == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} has been refilling for 15 minutes, and answers no reads."

      - alert: MillracePeerBehind
        expr: millrace_peer_lag_seconds > 900
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} has not been in sync with {{ $labels.peer }} for 15 minutes."

      # Damage is often found at a start, before the first scrape.
      - alert: MillracePeerMendedDamage
        expr: >-
          increase(millrace_peer_mended_blocks_total[1h]) > 0
          or (millrace_peer_mended_blocks_total > 0 and on (job, instance) time() - process_start_time_seconds < 3600)
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} has mended a damaged block from a peer."

      - alert: MillraceRestartsOften
        expr: changes(process_start_time_seconds[30m]) > 2 and on (job, instance) last_over_time(millrace_ready[30m])
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} restarted {{ $value }} times in 30 minutes."

      - alert: MillraceReloadFailed
        expr: millrace_config_last_reload_successful == 0 or millrace_web_config_last_reload_successful == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} refused a config file, and keeps its old settings."

      - alert: MillraceCertificateExpires
        expr: millrace_http_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate of Millrace at {{ $labels.instance }} has {{ $value | humanizeDuration }} left."

      - alert: MillraceMemoryShort
        expr: rate(millrace_memory_refused_writes_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} puts off writes to keep to its memory budget."

  - name: millrace-writes
    rules:
      - alert: MillraceWritesFail
        expr: rate(millrace_write_failures_total{cause!~"bad_request|backfill"}[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Millrace at {{ $labels.instance }} turns away {{ $labels.protocol }} requests: {{ $labels.cause }}."

      - alert: MillraceRefusesData
        expr: |
          increase(millrace_write_refusals_total{protocol!="import"}[15m]) > 0
          or increase(millrace_write_failures_total{protocol!="import", cause="bad_request"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} refused data that will not be sent again: {{ $labels.cause }}."

      - alert: MillraceIngestStopped
        expr: |
          sum without (protocol) (rate(millrace_written_samples_total{protocol!="import"}[5m])) == 0
          and sum without (protocol) (rate(millrace_written_samples_total{protocol!="import"}[1d])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Millrace at {{ $labels.instance }} no longer gets samples."

      - alert: MillraceSeriesLimitNear
        expr: millrace_series_limit_fill_ratio > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} is at {{ $value | humanizePercentage }} of a series limit{{ with $labels.label }} by {{ . }}{{ end }}."

      - alert: MillraceSlowSync
        expr: histogram_quantile(0.99, rate(millrace_wal_sync_duration_seconds_bucket[5m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} waits {{ $value | humanizeDuration }} for its slowest syncs."

  - name: millrace-storage
    rules:
      - alert: MillraceDiskFull
        expr: millrace_disk_free_bytes <= millrace_disk_reserve_bytes
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk of Millrace at {{ $labels.instance }} is full, and writes are refused."

      - alert: MillraceDiskFillsUp
        expr: millrace_disk_time_until_full_seconds < 14 * 86400 > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The disk of Millrace at {{ $labels.instance }} will be full in {{ $value | humanizeDuration }}."

      - alert: MillraceRetentionWillDelete
        expr: millrace_retention_pending_deletion_timestamp_seconds > 0
        labels: {severity: warning}
        annotations:
          summary: "A changed retention of Millrace at {{ $labels.instance }} will delete data at {{ $value | humanizeTimestamp }}. Its Status view and its log say which."

      - alert: MillraceFlushFails
        expr: rate(millrace_flush_failures_total[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Millrace at {{ $labels.instance }} cannot turn its head into blocks."

      - alert: MillraceCompactionFails
        expr: rate(millrace_compaction_failures_total[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} cannot merge its blocks."

      - alert: MillraceDamagedBlock
        expr: millrace_damaged_blocks > 0 or millrace_objstore_damaged_blocks > 0
        labels: {severity: critical}
        annotations:
          summary: "Millrace at {{ $labels.instance }} has found a damaged block."

      - alert: MillraceWalCut
        expr: millrace_wal_cut_tails > 0
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} may have lost its last write before a crash."

      - alert: MillraceBackupStale
        expr: |
          time() - millrace_backup_last_success_timestamp_seconds > 24 * 3600
          and millrace_backup_last_attempt_timestamp_seconds > 0
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} has no recent backup."

      - alert: MillraceBucketLags
        expr: millrace_objstore_lag_seconds > 60 and millrace_objstore_replaced == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} has data that its bucket lacks."

      - alert: MillraceBucketFails
        expr: increase(millrace_objstore_failures_total[90m]) > 0 and millrace_objstore_replaced == 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} keeps failing to upload to its bucket, or to delete from it."

      - alert: MillraceReplaced
        expr: millrace_objstore_replaced == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Another server has taken the bucket of Millrace at {{ $labels.instance }}."

  - name: millrace-notifications
    rules:
      - alert: MillraceNotificationsUndelivered
        expr: |
          millrace_notifications_delay_seconds > 300
          or increase(millrace_notifications_dropped_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Millrace at {{ $labels.instance }} does not deliver alerts to {{ $labels.alertmanager }}."

      - alert: MillraceAlertmanagerTargetsInvalid
        expr: millrace_notifications_targets_valid == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} cannot use its list of Alertmanagers."

  - name: millrace-rules
    rules:
      - alert: MillraceRulesFail
        expr: rate(millrace_rule_evaluation_failures_total[10m]) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Millrace at {{ $labels.instance }} has a rule that keeps failing."

      - alert: MillraceRulesMissIntervals
        expr: rate(millrace_rule_group_missed_intervals_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} cannot evaluate its rules in time."

  - name: millrace-queries
    rules:
      - alert: MillraceQueriesFail
        expr: |
          sum without (outcome) (rate(millrace_queries_total{outcome=~"timeout|unavailable|internal|queue_full"}[5m]))
          / sum without (outcome) (rate(millrace_queries_total[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Millrace at {{ $labels.instance }} fails {{ $value | humanizePercentage }} of its queries."
