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
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_state{instance="a",state="down"}', values: 0x4 1x7}
  alert_rule_test:
  - {eval_time: 6m, alertname: EtcdMemberDown}
  - eval_time: 8m
    alertname: EtcdMemberDown
    exp_alerts:
    - exp_labels: {instance: a, state: down, severity: critical}
      exp_annotations:
        summary: "etcd beside a is down."
        runbook_url: docs/runbooks.md#etcdmemberdown
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_state{instance="a",state="no_quorum"}', values: 0x4 1x6}
  alert_rule_test:
  - {eval_time: 5m, alertname: EtcdQuorumLost}
  - eval_time: 7m
    alertname: EtcdQuorumLost
    exp_alerts:
    - exp_labels: {instance: a, state: no_quorum, severity: critical}
      exp_annotations:
        summary: "a has no leader, or gets no entries from it."
        runbook_url: docs/runbooks.md#etcdquorumlost
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_state{instance="a",state="unfit"}', values: 0x4 1x7}
  alert_rule_test:
  - {eval_time: 6m, alertname: EtcdMemberUnfit}
  - eval_time: 8m
    alertname: EtcdMemberUnfit
    exp_alerts:
    - exp_labels: {instance: a, state: unfit, severity: critical}
      exp_annotations:
        summary: "a takes no new client."
        runbook_url: docs/runbooks.md#etcdmemberunfit
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_finding{instance="a",problem="slow_disk"}', values: 0x4 1x7}
  alert_rule_test:
  - {eval_time: 6m, alertname: EtcdMemberSlow}
  - eval_time: 8m
    alertname: EtcdMemberSlow
    exp_alerts:
    - exp_labels: {instance: a, problem: slow_disk, severity: warning}
      exp_annotations:
        summary: "a is slowed by slow_disk."
        runbook_url: docs/runbooks.md#etcdmemberslow
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_finding{instance="a",problem="leader_churn"}', values: 0x4 1x6}
  alert_rule_test:
  - {eval_time: 5m, alertname: EtcdLeaderChurn}
  - eval_time: 7m
    alertname: EtcdLeaderChurn
    exp_alerts:
    - exp_labels: {instance: a, problem: leader_churn, severity: warning}
      exp_annotations:
        summary: "a sees one election after another."
        runbook_url: docs/runbooks.md#etcdleaderchurn
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_finding{instance="a",problem="crash_loop"}', values: 0x4 1x6}
  alert_rule_test:
  - {eval_time: 5m, alertname: EtcdCrashLoop}
  - eval_time: 7m
    alertname: EtcdCrashLoop
    exp_alerts:
    - exp_labels: {instance: a, problem: crash_loop, severity: critical}
      exp_annotations:
        summary: "etcd beside a keeps restarting."
        runbook_url: docs/runbooks.md#etcdcrashloop
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_finding{instance="a",problem="diverged"}', values: 0x4 1x6}
  alert_rule_test:
  - {eval_time: 5m, alertname: EtcdMemberHasOtherData}
  - eval_time: 7m
    alertname: EtcdMemberHasOtherData
    exp_alerts:
    - exp_labels: {instance: a, problem: diverged, severity: critical}
      exp_annotations:
        summary: "a does not have the cluster's data: diverged."
        runbook_url: docs/runbooks.md#etcdmemberhasotherdata
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_finding{instance="a",problem="watch_stuck"}', values: 0x4 1x6}
  alert_rule_test:
  - {eval_time: 5m, alertname: EtcdCanaryStuck}
  - eval_time: 7m
    alertname: EtcdCanaryStuck
    exp_alerts:
    - exp_labels: {instance: a, problem: watch_stuck, severity: critical}
      exp_annotations:
        summary: "The canary of a reports watch_stuck."
        runbook_url: docs/runbooks.md#etcdcanarystuck
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_finding{instance="a",problem="slow_watchers"}', values: 0x4 1x15}
  alert_rule_test:
  - {eval_time: 14m, alertname: EtcdSlowWatchers}
  - eval_time: 16m
    alertname: EtcdSlowWatchers
    exp_alerts:
    - exp_labels: {instance: a, problem: slow_watchers, severity: warning}
      exp_annotations:
        summary: "Watchers on a stay behind."
        runbook_url: docs/runbooks.md#etcdslowwatchers
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_finding{instance="a",problem="certificate_invalid"}', values: 0x4 1x6}
  alert_rule_test:
  - {eval_time: 5m, alertname: EtcdCertificateInvalid}
  - eval_time: 7m
    alertname: EtcdCertificateInvalid
    exp_alerts:
    - exp_labels: {instance: a, problem: certificate_invalid, severity: critical}
      exp_annotations:
        summary: "a has a certificate that keeps new connections out."
        runbook_url: docs/runbooks.md#etcdcertificateinvalid
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_finding{instance="a",problem="address_changed"}', values: 0x4 1x10}
  alert_rule_test:
  - {eval_time: 9m, alertname: EtcdMembershipWrong}
  - eval_time: 11m
    alertname: EtcdMembershipWrong
    exp_alerts:
    - exp_labels: {instance: a, problem: address_changed, severity: warning}
      exp_annotations:
        summary: "The settings of a do not fit the member list: address_changed."
        runbook_url: docs/runbooks.md#etcdmembershipwrong
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_finding{instance="a",problem="cannot_ask"}', values: 0x4 1x20}
  alert_rule_test:
  - {eval_time: 19m, alertname: EtcdVitalsCannotAsk}
  - eval_time: 21m
    alertname: EtcdVitalsCannotAsk
    exp_alerts:
    - exp_labels: {instance: a, problem: cannot_ask, severity: warning}
      exp_annotations:
        summary: "The sidecar a cannot ask its peers."
        runbook_url: docs/runbooks.md#etcdvitalscannotask
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_finding{instance="a",problem="disk_space_low"}', values: 0x4 1x10}
  alert_rule_test:
  - {eval_time: 9m, alertname: EtcdDiskSpaceLow}
  - eval_time: 11m
    alertname: EtcdDiskSpaceLow
    exp_alerts:
    - exp_labels: {instance: a, problem: disk_space_low, severity: critical}
      exp_annotations:
        summary: "The disk of a is nearly full."
        runbook_url: docs/runbooks.md#etcddiskspacelow
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_finding{instance="a",problem="fragmented"}', values: 0x4 1x35}
  alert_rule_test:
  - {eval_time: 34m, alertname: EtcdUpkeepDue}
  - eval_time: 36m
    alertname: EtcdUpkeepDue
    exp_alerts:
    - exp_labels: {instance: a, problem: fragmented, severity: warning}
      exp_annotations:
        summary: "The db of a needs upkeep: fragmented."
        runbook_url: docs/runbooks.md#etcdupkeepdue
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_finding{instance="a",problem="descriptors_low"}', values: 0x4 1x10}
  alert_rule_test:
  - {eval_time: 9m, alertname: EtcdDescriptorsLow}
  - eval_time: 11m
    alertname: EtcdDescriptorsLow
    exp_alerts:
    - exp_labels: {instance: a, problem: descriptors_low, severity: warning}
      exp_annotations:
        summary: "a is near its limit on open files."
        runbook_url: docs/runbooks.md#etcddescriptorslow
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_finding{instance="a",problem="version_skew"}', values: 0x4 1x65}
  alert_rule_test:
  - {eval_time: 64m, alertname: EtcdVersionSkew}
  - eval_time: 66m
    alertname: EtcdVersionSkew
    exp_alerts:
    - exp_labels: {instance: a, problem: version_skew, severity: warning}
      exp_annotations:
        summary: "a sees members of different versions."
        runbook_url: docs/runbooks.md#etcdversionskew
- interval: 1m
  input_series:
  - {series: 'etcd_vitals_finding{instance="a",problem="certificate_expiring"}', values: 0x4 1x10}
  - {series: 'etcd_vitals_finding{instance="b",problem="certificate_expiring"}', values: 0x4 1x10}
  - {series: 'etcd_vitals_certificate_expiry_timestamp_seconds{instance="b",certificate="server"}', values: 86400x15}
  alert_rule_test:
  - {eval_time: 9m, alertname: EtcdPeerCertificateExpiring}
  - eval_time: 11m
    alertname: EtcdPeerCertificateExpiring
    exp_alerts:
    - exp_labels: {instance: a, problem: certificate_expiring, severity: warning}
      exp_annotations:
        summary: The peer certificate of a has under 30 days left.
        runbook_url: docs/runbooks.md#etcdpeercertificateexpiring
