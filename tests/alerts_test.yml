# For `promtool test rules`. Each alert is silent at first, and then fires for the faulty servers only.
rule_files: [../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'up{job="millrace", instance="bad"}'
        values: 0x10
      - series: 'up{job="millrace", instance="fine"}'
        values: 1 1 0 0 1x6
      - series: 'up{job="node", instance="fine"}'
        values: 0x10
    alert_rule_test:
      - {alertname: MillraceDown, eval_time: 4m}
      - alertname: MillraceDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad cannot be scraped."

  - interval: 1m
    input_series:
      - series: 'millrace_ready{job="millrace", instance="bad"}'
        values: 0x20
      - series: 'millrace_ready{job="millrace", instance="fine"}'
        values: 0x5 1x15
    alert_rule_test:
      - {alertname: MillraceNotReady, eval_time: 14m}
      - alertname: MillraceNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad has been replaying its WAL for 15 minutes."

  - interval: 1m
    input_series:
      - series: 'millrace_refilling{job="millrace", instance="bad"}'
        values: 1x20
      - series: 'millrace_refilling{job="millrace", instance="fine"}'
        values: 1x5 0x15
    alert_rule_test:
      - {alertname: MillraceRefilling, eval_time: 14m}
      - alertname: MillraceRefilling
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad has been refilling for 15 minutes, and answers no reads."

  - interval: 1m
    input_series:
      - series: 'millrace_peer_lag_seconds{job="millrace", instance="bad", peer="b"}'
        values: 10+60x20
      - series: 'millrace_peer_lag_seconds{job="millrace", instance="fine", peer="b"}'
        values: 10x20
      - series: 'millrace_peer_mended_blocks_total{job="millrace", instance="bad"}'
        values: 1x70 2x5
      - series: 'millrace_peer_mended_blocks_total{job="millrace", instance="fine"}'
        values: 0x75
      - series: 'process_start_time_seconds{job="millrace", instance="bad"}'
        values: 0x75
    alert_rule_test:
      - {alertname: MillracePeerBehind, eval_time: 14m}
      - alertname: MillracePeerBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad, peer: b}
            exp_annotations:
              summary: "Millrace at bad has not been in sync with b for 15 minutes."
      - alertname: MillracePeerMendedDamage
        eval_time: 1m
        exp_alerts: &mended
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad has mended a damaged block from a peer."
      - {alertname: MillracePeerMendedDamage, eval_time: 65m}
      - {alertname: MillracePeerMendedDamage, eval_time: 73m, exp_alerts: *mended}

  - interval: 1m
    input_series:
      - series: 'process_start_time_seconds{job="millrace", instance="bad"}'
        values: 0+60x5
      - series: 'millrace_ready{job="millrace", instance="bad"}'
        values: 0x5
      - series: 'process_start_time_seconds{job="millrace", instance="fine"}'
        values: 0 60x5
      - series: 'millrace_ready{job="millrace", instance="fine"}'
        values: 1x5
      - series: 'process_start_time_seconds{job="millrace", instance="another-program"}'
        values: 0+60x5
    alert_rule_test:
      - {alertname: MillraceRestartsOften, eval_time: 2m}
      - alertname: MillraceRestartsOften
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad restarted 3 times in 30 minutes."

  - interval: 1m
    input_series:
      - series: 'millrace_config_last_reload_successful{job="millrace", instance="rules"}'
        values: 0x15
      - series: 'millrace_config_last_reload_successful{job="millrace", instance="web"}'
        values: 1x15
      - series: 'millrace_web_config_last_reload_successful{job="millrace", instance="web"}'
        values: 0x15
      - series: 'millrace_config_last_reload_successful{job="millrace", instance="fine"}'
        values: 0x3 1x12
    alert_rule_test:
      - {alertname: MillraceReloadFailed, eval_time: 9m}
      - alertname: MillraceReloadFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: rules}
            exp_annotations:
              summary: "Millrace at rules refused a config file, and keeps its old settings."
          - exp_labels: {severity: warning, job: millrace, instance: web}
            exp_annotations:
              summary: "Millrace at web refused a config file, and keeps its old settings."

  - interval: 1m
    input_series:
      - series: 'millrace_http_tls_certificate_expiry_timestamp_seconds{job="millrace", instance="bad"}'
        values: 90000x65
      - series: 'millrace_http_tls_certificate_expiry_timestamp_seconds{job="millrace", instance="fine"}'
        values: 900000x65
    alert_rule_test:
      - {alertname: MillraceCertificateExpires, eval_time: 59m}
      - alertname: MillraceCertificateExpires
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "The certificate of Millrace at bad has 1d 0h 0m 0s left."

  - interval: 1m
    input_series:
      - series: 'millrace_memory_refused_writes_total{job="millrace", instance="bad"}'
        values: 0+5x15
      - series: 'millrace_memory_refused_writes_total{job="millrace", instance="fine"}'
        values: 0 5x15
    alert_rule_test:
      - {alertname: MillraceMemoryShort, eval_time: 10m}
      - alertname: MillraceMemoryShort
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad puts off writes to keep to its memory budget."

  - interval: 1m
    input_series:
      - series: 'millrace_write_failures_total{job="millrace", instance="bad", cause="disk_full", protocol="remote_write"}'
        values: 0+5x15
      - series: 'millrace_write_failures_total{job="millrace", instance="bad", cause="bad_request", protocol="remote_write"}'
        values: 0+5x15
      - series: 'millrace_write_failures_total{job="millrace", instance="fine", cause="unavailable", protocol="remote_write"}'
        values: 0 5x15
      - series: 'millrace_write_failures_total{job="millrace", instance="fine", cause="backfill", protocol="import"}'
        values: 0+5x15
    alert_rule_test:
      - {alertname: MillraceWritesFail, eval_time: 10m}
      - alertname: MillraceWritesFail
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: millrace, instance: bad, cause: disk_full, protocol: remote_write}
            exp_annotations:
              summary: "Millrace at bad turns away remote_write requests: disk_full."

  - interval: 1m
    input_series:
      - series: 'millrace_write_refusals_total{job="millrace", instance="bad", cause="too_new", protocol="remote_write"}'
        values: 0 0 0 1 1
      - series: 'millrace_write_failures_total{job="millrace", instance="bad", cause="bad_request", protocol="remote_write"}'
        values: 0 0 0 1 1
      - series: 'millrace_write_failures_total{job="millrace", instance="fine", cause="unavailable", protocol="remote_write"}'
        values: 0+5x5
      - series: 'millrace_write_refusals_total{job="millrace", instance="fine", cause="malformed", protocol="import"}'
        values: 0+5x5
    alert_rule_test:
      - {alertname: MillraceRefusesData, eval_time: 2m}
      - alertname: MillraceRefusesData
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad, cause: too_new, protocol: remote_write}
            exp_annotations:
              summary: "Millrace at bad refused data that will not be sent again: too_new."
          - exp_labels: {severity: warning, job: millrace, instance: bad, cause: bad_request, protocol: remote_write}
            exp_annotations:
              summary: "Millrace at bad refused data that will not be sent again: bad_request."

  - interval: 1m
    input_series:
      - series: 'millrace_written_samples_total{job="millrace", instance="bad", protocol="remote_write"}'
        values: 0+100x5 500x25
      - series: 'millrace_written_samples_total{job="millrace", instance="fine", protocol="remote_write"}'
        values: 0+100x30
      - series: 'millrace_written_samples_total{job="millrace", instance="fine", protocol="grpc"}'
        values: 0x30
      - series: 'millrace_written_samples_total{job="millrace", instance="archive", protocol="remote_write"}'
        values: 0x30
      - series: 'millrace_written_samples_total{job="millrace", instance="archive", protocol="import"}'
        values: 0+100x5 500x25
    alert_rule_test:
      - {alertname: MillraceIngestStopped, eval_time: 15m}
      - alertname: MillraceIngestStopped
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad no longer gets samples."

  - interval: 1m
    input_series:
      - series: 'millrace_series_limit_fill_ratio{job="millrace", instance="bad", label="cluster"}'
        values: 0.95x20
      - series: 'millrace_series_limit_fill_ratio{job="millrace", instance="bad"}'
        values: 1x20
      - series: 'millrace_series_limit_fill_ratio{job="millrace", instance="fine"}'
        values: 0.8x20
    alert_rule_test:
      - {alertname: MillraceSeriesLimitNear, eval_time: 14m}
      - alertname: MillraceSeriesLimitNear
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad, label: cluster}
            exp_annotations:
              summary: "Millrace at bad is at 95% of a series limit by cluster."
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad is at 100% of a series limit."

  - interval: 1m
    input_series:
      - series: 'millrace_wal_sync_duration_seconds_bucket{job="millrace", instance="bad", le="1"}'
        values: 0x20
      - series: 'millrace_wal_sync_duration_seconds_bucket{job="millrace", instance="bad", le="2.5"}'
        values: 0+100x20
      - series: 'millrace_wal_sync_duration_seconds_bucket{job="millrace", instance="bad", le="+Inf"}'
        values: 0+100x20
      - series: 'millrace_wal_sync_duration_seconds_bucket{job="millrace", instance="fine", le="1"}'
        values: 0+999x20
      - series: 'millrace_wal_sync_duration_seconds_bucket{job="millrace", instance="fine", le="2.5"}'
        values: 0+1000x20
      - series: 'millrace_wal_sync_duration_seconds_bucket{job="millrace", instance="fine", le="+Inf"}'
        values: 0+1000x20
    alert_rule_test:
      - {alertname: MillraceSlowSync, eval_time: 15m}
      - alertname: MillraceSlowSync
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad waits 2.485s for its slowest syncs."

  - interval: 1m
    input_series:
      - series: 'millrace_disk_free_bytes{job="millrace", instance="bad"}'
        values: 99x5
      - series: 'millrace_disk_reserve_bytes{job="millrace", instance="bad"}'
        values: 100x5
      - series: 'millrace_disk_free_bytes{job="millrace", instance="fine"}'
        values: 101x5
      - series: 'millrace_disk_reserve_bytes{job="millrace", instance="fine"}'
        values: 100x5
    alert_rule_test:
      - {alertname: MillraceDiskFull, eval_time: 0m}
      - alertname: MillraceDiskFull
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: millrace, instance: bad}
            exp_annotations:
              summary: "The disk of Millrace at bad is full, and writes are refused."

  - interval: 1m
    input_series:
      - series: 'millrace_disk_time_until_full_seconds{job="millrace", instance="bad"}'
        values: 259200x65
      - series: 'millrace_disk_time_until_full_seconds{job="millrace", instance="fine"}'
        values: 2592000x65
      - series: 'millrace_disk_time_until_full_seconds{job="millrace", instance="full"}'
        values: 0x65
      - series: 'millrace_disk_time_until_full_seconds{job="millrace", instance="steady"}'
        values: 'Inf+0x65'
      - series: 'millrace_disk_time_until_full_seconds{job="millrace", instance="unknown"}'
        values: 'NaN+0x65'
    alert_rule_test:
      - {alertname: MillraceDiskFillsUp, eval_time: 59m}
      - alertname: MillraceDiskFillsUp
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "The disk of Millrace at bad will be full in 3d 0h 0m 0s."

  - interval: 1m
    input_series:
      - series: 'millrace_flush_failures_total{job="millrace", instance="bad"}'
        values: 0+20x15
      - series: 'millrace_flush_failures_total{job="millrace", instance="fine"}'
        values: 0 1x15
    alert_rule_test:
      - {alertname: MillraceFlushFails, eval_time: 10m}
      - alertname: MillraceFlushFails
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad cannot turn its head into blocks."

  - interval: 1m
    input_series:
      - series: 'millrace_compaction_failures_total{job="millrace", instance="bad"}'
        values: 0+1x35
      - series: 'millrace_compaction_failures_total{job="millrace", instance="fine"}'
        values: 0 1x35
    alert_rule_test:
      - {alertname: MillraceCompactionFails, eval_time: 30m}
      - alertname: MillraceCompactionFails
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad cannot merge its blocks."

  - interval: 1m
    input_series:
      - series: 'millrace_retention_pending_deletion_timestamp_seconds{job="millrace", instance="bad"}'
        values: 0 0 604800
    alert_rule_test:
      - {alertname: MillraceRetentionWillDelete, eval_time: 1m}
      - alertname: MillraceRetentionWillDelete
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "A changed retention of Millrace at bad will delete data at 1970-01-08 00:00:00 +0000 UTC. Its Status view and its log say which."

  - interval: 1m
    input_series:
      - series: 'millrace_damaged_blocks{job="millrace", instance="bad"}'
        values: 0 0 1
      - series: 'millrace_damaged_blocks{job="millrace", instance="fine"}'
        values: 0x3
      - series: 'millrace_objstore_damaged_blocks{job="millrace", instance="rotten"}'
        values: 0 0 1
    alert_rule_test:
      - {alertname: MillraceDamagedBlock, eval_time: 1m}
      - alertname: MillraceDamagedBlock
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad has found a damaged block."
          - exp_labels: {severity: critical, job: millrace, instance: rotten}
            exp_annotations:
              summary: "Millrace at rotten has found a damaged block."

  - interval: 1m
    input_series:
      - series: 'millrace_wal_cut_tails{job="millrace", instance="bad"}'
        values: 0 0 1
    alert_rule_test:
      - {alertname: MillraceWalCut, eval_time: 1m}
      - alertname: MillraceWalCut
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad may have lost its last write before a crash."

  - interval: 5m
    input_series:
      - series: 'millrace_backup_last_success_timestamp_seconds{job="millrace", instance="bad"}'
        values: 60x450
      - series: 'millrace_backup_last_attempt_timestamp_seconds{job="millrace", instance="bad"}'
        values: 60x287 86460x162
      - series: 'millrace_backup_last_success_timestamp_seconds{job="millrace", instance="nightly"}'
        values: 60x299 86460x150
      - series: 'millrace_backup_last_attempt_timestamp_seconds{job="millrace", instance="nightly"}'
        values: 60x287 86460x162
      - series: 'millrace_backup_last_success_timestamp_seconds{job="millrace", instance="never"}'
        values: 0x450
      - series: 'millrace_backup_last_attempt_timestamp_seconds{job="millrace", instance="never"}'
        values: 0x450
    alert_rule_test:
      - {alertname: MillraceBackupStale, eval_time: 35h}
      - alertname: MillraceBackupStale
        eval_time: 37h
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad has no recent backup."

  - interval: 1m
    input_series:
      - series: 'millrace_objstore_lag_seconds{job="millrace", instance="bad"}'
        values: 0+60x130
      - series: 'millrace_objstore_failures_total{job="millrace", instance="bad"}'
        values: 0+1x130
      - series: 'millrace_objstore_replaced{job="millrace", instance="bad"}'
        values: 0x130
      - series: 'millrace_objstore_lag_seconds{job="millrace", instance="fine"}'
        values: 16x130
      - series: 'millrace_objstore_failures_total{job="millrace", instance="fine"}'
        values: 0 1x129
      - series: 'millrace_objstore_replaced{job="millrace", instance="fine"}'
        values: 0x130
      - series: 'millrace_objstore_lag_seconds{job="millrace", instance="old"}'
        values: 0+60x130
      - series: 'millrace_objstore_failures_total{job="millrace", instance="old"}'
        values: 0+1x130
      - series: 'millrace_objstore_replaced{job="millrace", instance="old"}'
        values: 1x130
    alert_rule_test:
      - {alertname: MillraceBucketLags, eval_time: 5m}
      - alertname: MillraceBucketLags
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad has data that its bucket lacks."
      - alertname: MillraceBucketFails
        eval_time: 130m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad keeps failing to upload to its bucket, or to delete from it."
      - alertname: MillraceReplaced
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: millrace, instance: old}
            exp_annotations:
              summary: "Another server has taken the bucket of Millrace at old."

  - interval: 1m
    input_series:
      - series: 'millrace_notifications_delay_seconds{instance="a", alertmanager="dead"}'
        values: 0+60x20
      - series: 'millrace_notifications_delay_seconds{instance="a", alertmanager="slow"}'
        values: 20x20
      - series: 'millrace_notifications_dropped_total{instance="a", alertmanager="none"}'
        values: 0x5 1x14
      - series: 'millrace_notifications_targets_valid{instance="a"}'
        values: 0x20
      - series: 'millrace_notifications_targets_valid{instance="fine"}'
        values: 1x20
    alert_rule_test:
      - {alertname: MillraceNotificationsUndelivered, eval_time: 5m}
      - alertname: MillraceNotificationsUndelivered
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, alertmanager: dead}
            exp_annotations: {summary: "Millrace at a does not deliver alerts to dead."}
          - exp_labels: {severity: critical, instance: a, alertmanager: none}
            exp_annotations: {summary: "Millrace at a does not deliver alerts to none."}
      - {alertname: MillraceAlertmanagerTargetsInvalid, eval_time: 9m}
      - alertname: MillraceAlertmanagerTargetsInvalid
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Millrace at a cannot use its list of Alertmanagers."}

  - interval: 1m
    input_series:
      - series: 'millrace_rule_evaluation_failures_total{instance="bad"}'
        values: 0+1x20
      - series: 'millrace_rule_evaluation_failures_total{instance="fine"}'
        values: 0 1x20
    alert_rule_test:
      - {alertname: MillraceRulesFail, eval_time: 15m}
      - alertname: MillraceRulesFail
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: "Millrace at bad has a rule that keeps failing."}

  - interval: 1m
    input_series:
      - series: 'millrace_rule_group_missed_intervals_total{instance="bad"}'
        values: 0+1x20
      - series: 'millrace_rule_group_missed_intervals_total{instance="fine"}'
        values: 0 1x20
    alert_rule_test:
      - {alertname: MillraceRulesMissIntervals, eval_time: 15m}
      - alertname: MillraceRulesMissIntervals
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "Millrace at bad cannot evaluate its rules in time."}

  - interval: 1m
    input_series:
      - series: 'millrace_queries_total{job="millrace", instance="bad", outcome="success"}'
        values: 0+75x20
      - series: 'millrace_queries_total{job="millrace", instance="bad", outcome="timeout"}'
        values: 0+25x20
      - series: 'millrace_queries_total{job="millrace", instance="fine", outcome="bad_data"}'
        values: 0+99x20
      - series: 'millrace_queries_total{job="millrace", instance="fine", outcome="timeout"}'
        values: 0+1x20
    alert_rule_test:
      - {alertname: MillraceQueriesFail, eval_time: 15m}
      - alertname: MillraceQueriesFail
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: "Millrace at bad fails 25% of its queries."
