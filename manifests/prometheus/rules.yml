# What etcd's own rules miss. Prefix each runbook_url with the place where you keep these docs.
groups:
- name: etcd-vitals
  rules:
  - alert: EtcdAlarmActive
    expr: etcd_vitals_alarm == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} sees a {{ $labels.alarm }} alarm."
      runbook_url: docs/runbooks.md#etcdalarmactive
  - alert: EtcdMemberWedged
    # The counter catches a wedge that was cured between two scrapes.
    expr: increase(etcd_vitals_transitions_total{state="wedged"}[10m]) > 0 or etcd_vitals_state{state="wedged"} == 1
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} is wedged, or was in the last 10 minutes."
      runbook_url: docs/runbooks.md#etcdmemberwedged
  - alert: EtcdMemberBusyLong
    expr: max without (state) (etcd_vitals_state{state=~"busy|loading"}) == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} has been defragmenting, loading or catching up for 5 minutes."
      runbook_url: docs/runbooks.md#etcdmemberbusylong
  - alert: EtcdLearnerNotPromoted
    expr: etcd_vitals_state{state="learner"} == 1
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} has been a learner for 30 minutes."
      runbook_url: docs/runbooks.md#etcdlearnernotpromoted
  - alert: EtcdQuotaNearlyFull
    expr: etcd_vitals_db_size_bytes / (etcd_vitals_db_quota_bytes > 0) > 0.8
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} has used over 80% of its quota."
      runbook_url: docs/runbooks.md#etcdquotanearlyfull
  - alert: EtcdCertificateExpiring
    expr: etcd_vitals_certificate_expiry_timestamp_seconds - time() < 30 * 86400
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "The {{ $labels.certificate }} certificate of {{ $labels.instance }} has under 30 days left."
      runbook_url: docs/runbooks.md#etcdcertificateexpiring
  - alert: EtcdVitalsSecondHand
    expr: etcd_vitals_second_hand == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "etcd refuses the gRPC calls of the sidecar {{ $labels.instance }}."
      runbook_url: docs/runbooks.md#etcdvitalssecondhand
  - alert: EtcdVitalsMissing
    expr: up{job="etcd-vitals"} == 0 or absent(up{job="etcd-vitals"})
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "A sidecar cannot be scraped, so its member may be out of service."
      runbook_url: docs/runbooks.md#etcdvitalsmissing
  - alert: EtcdSplitBrain
    expr: etcd_vitals_split_brain == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: "A peer of {{ $labels.instance }} belongs to another cluster."
      runbook_url: docs/runbooks.md#etcdsplitbrain
