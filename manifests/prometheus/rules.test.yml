# promtool test rules rules.test.yml. Each alert is quiet just before its time, and fires just after.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_alarm{instance="a",alarm="NOSPACE"}', values: 0x4 1x10}
  alert_rule_test:
  - {eval_time: 5m, alertname: EtcdAlarmActive}
  - eval_time: 7m
    alertname: EtcdAlarmActive
    exp_alerts:
    - exp_labels: {instance: a, alarm: NOSPACE, severity: critical}
      exp_annotations:
        summary: a sees a NOSPACE alarm.
        runbook_url: docs/runbooks.md#etcdalarmactive
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_transitions_total{instance="a",state="wedged"}', values: 0x4 1x20}
  alert_rule_test:
  - {eval_time: 4m, alertname: EtcdMemberWedged}
  - eval_time: 6m
    alertname: EtcdMemberWedged
    exp_alerts:
    - exp_labels: {instance: a, state: wedged, severity: critical}
      exp_annotations:
        summary: a is wedged, or was in the last 10 minutes.
        runbook_url: docs/runbooks.md#etcdmemberwedged
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_state{instance="a",state="busy"}', values: 1x3 0 1x10}
  alert_rule_test:
  - {eval_time: 9m, alertname: EtcdMemberBusyLong}
  - eval_time: 11m
    alertname: EtcdMemberBusyLong
    exp_alerts:
    - exp_labels: {instance: a, severity: warning}
      exp_annotations:
        summary: a has been defragmenting, loading or catching up for 5 minutes.
        runbook_url: docs/runbooks.md#etcdmemberbusylong
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_state{instance="a",state="learner"}', values: 1x40}
  alert_rule_test:
  - {eval_time: 29m, alertname: EtcdLearnerNotPromoted}
  - eval_time: 31m
    alertname: EtcdLearnerNotPromoted
    exp_alerts:
    - exp_labels: {instance: a, state: learner, severity: warning}
      exp_annotations:
        summary: a has been a learner for 30 minutes.
        runbook_url: docs/runbooks.md#etcdlearnernotpromoted
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_db_size_bytes{instance="a"}', values: 79x9 81x10}
  - {series: 'etcd_vitals_db_quota_bytes{instance="a"}', values: 100x20}
  - {series: 'etcd_vitals_db_size_bytes{instance="quota unknown"}', values: 81x20}
  - {series: 'etcd_vitals_db_quota_bytes{instance="quota unknown"}', values: 0x20}
  alert_rule_test:
  - {eval_time: 14m, alertname: EtcdQuotaNearlyFull}
  - eval_time: 16m
    alertname: EtcdQuotaNearlyFull
    exp_alerts:
    - exp_labels: {instance: a, severity: warning}
      exp_annotations:
        summary: a has used over 80% of its quota.
        runbook_url: docs/runbooks.md#etcdquotanearlyfull
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_certificate_expiry_timestamp_seconds{instance="a",certificate="client"}', values: 2592600x20}
  - {series: 'etcd_vitals_certificate_expiry_timestamp_seconds{instance="no TLS",certificate="client"}', values: NaN+0x20}
  alert_rule_test:
  - {eval_time: 14m, alertname: EtcdCertificateExpiring}
  - eval_time: 17m
    alertname: EtcdCertificateExpiring
    exp_alerts:
    - exp_labels: {instance: a, certificate: client, severity: warning}
      exp_annotations:
        summary: The client certificate of a has under 30 days left.
        runbook_url: docs/runbooks.md#etcdcertificateexpiring
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_second_hand{instance="a"}', values: 1x20}
  alert_rule_test:
  - {eval_time: 14m, alertname: EtcdVitalsSecondHand}
  - eval_time: 16m
    alertname: EtcdVitalsSecondHand
    exp_alerts:
    - exp_labels: {instance: a, severity: warning}
      exp_annotations:
        summary: etcd refuses the gRPC calls of the sidecar a.
        runbook_url: docs/runbooks.md#etcdvitalssecondhand
- interval: 1m
  input_series:
  - {series: 'up{instance="a",job="etcd-vitals"}', values: 1x4 0x10}
  alert_rule_test:
  - {eval_time: 6m, alertname: EtcdVitalsMissing}
  - eval_time: 8m
    alertname: EtcdVitalsMissing
    exp_alerts:
    - exp_labels: {instance: a, job: etcd-vitals, severity: critical}
      exp_annotations:
        summary: A sidecar cannot be scraped, so its member may be out of service.
        runbook_url: docs/runbooks.md#etcdvitalsmissing
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_state{instance="a",state="wedged"}', values: 0x4 1x30}
  alert_rule_test:
  - {eval_time: 4m, alertname: EtcdMemberWedged}
  - eval_time: 30m
    alertname: EtcdMemberWedged
    exp_alerts:
    - exp_labels: {instance: a, state: wedged, severity: critical}
      exp_annotations:
        summary: a is wedged, or was in the last 10 minutes.
        runbook_url: docs/runbooks.md#etcdmemberwedged
- interval: 1m
  input_series: []
  alert_rule_test:
  - {eval_time: 1m, alertname: EtcdVitalsMissing}
  - eval_time: 3m
    alertname: EtcdVitalsMissing
    exp_alerts:
    - exp_labels: {job: etcd-vitals, severity: critical}
      exp_annotations:
        summary: A sidecar cannot be scraped, so its member may be out of service.
        runbook_url: docs/runbooks.md#etcdvitalsmissing
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_split_brain{instance="a"}', values: 0x4 1x10}
  alert_rule_test:
  - {eval_time: 5m, alertname: EtcdSplitBrain}
  - eval_time: 7m
    alertname: EtcdSplitBrain
    exp_alerts:
    - exp_labels: {instance: a, severity: critical}
      exp_annotations:
        summary: A peer of a belongs to another cluster.
        runbook_url: docs/runbooks.md#etcdsplitbrain
