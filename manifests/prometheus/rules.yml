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
  - alert: EtcdPeerCertificateExpiring
    # The gauge has the other three.
    expr: etcd_vitals_finding{problem="certificate_expiring"} == 1 unless on (instance) etcd_vitals_certificate_expiry_timestamp_seconds - time() < 30 * 86400
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "The peer certificate of {{ $labels.instance }} has under 30 days left."
      runbook_url: docs/runbooks.md#etcdpeercertificateexpiring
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
  - alert: EtcdMemberDown
    expr: etcd_vitals_state{state="down"} == 1
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "etcd beside {{ $labels.instance }} is down."
      runbook_url: docs/runbooks.md#etcdmemberdown
  - alert: EtcdQuorumLost
    expr: etcd_vitals_state{state="no_quorum"} == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} has no leader, or gets no entries from it."
      runbook_url: docs/runbooks.md#etcdquorumlost
  - alert: EtcdMemberUnfit
    expr: etcd_vitals_state{state="unfit"} == 1
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} takes no new client."
      runbook_url: docs/runbooks.md#etcdmemberunfit
  - alert: EtcdMemberSlow
    expr: etcd_vitals_finding{problem=~"slow_disk|slow_link|cpu_starved"} == 1
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} is slowed by {{ $labels.problem }}."
      runbook_url: docs/runbooks.md#etcdmemberslow
  - alert: EtcdLeaderChurn
    expr: etcd_vitals_finding{problem="leader_churn"} == 1
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} sees one election after another."
      runbook_url: docs/runbooks.md#etcdleaderchurn
  - alert: EtcdCrashLoop
    expr: etcd_vitals_finding{problem="crash_loop"} == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: "etcd beside {{ $labels.instance }} keeps restarting."
      runbook_url: docs/runbooks.md#etcdcrashloop
  - alert: EtcdMemberHasOtherData
    expr: etcd_vitals_finding{problem=~"diverged|other_cluster"} == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} does not have the cluster's data: {{ $labels.problem }}."
      runbook_url: docs/runbooks.md#etcdmemberhasotherdata
  - alert: EtcdCanaryStuck
    expr: etcd_vitals_finding{problem=~"watch_stuck|lease_stuck|write_stuck"} == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: "The canary of {{ $labels.instance }} reports {{ $labels.problem }}."
      runbook_url: docs/runbooks.md#etcdcanarystuck
  - alert: EtcdSlowWatchers
    expr: etcd_vitals_finding{problem="slow_watchers"} == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "Watchers on {{ $labels.instance }} stay behind."
      runbook_url: docs/runbooks.md#etcdslowwatchers
  - alert: EtcdCertificateInvalid
    expr: etcd_vitals_finding{problem="certificate_invalid"} == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} has a certificate that keeps new connections out."
      runbook_url: docs/runbooks.md#etcdcertificateinvalid
  - alert: EtcdMembershipWrong
    expr: etcd_vitals_finding{problem=~"address_changed|cluster_id_mismatch|removed|not_a_member|new_beside_running|data_lost|initial_cluster_differs|never_started"} == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "The settings of {{ $labels.instance }} do not fit the member list: {{ $labels.problem }}."
      runbook_url: docs/runbooks.md#etcdmembershipwrong
  - alert: EtcdVitalsCannotAsk
    expr: etcd_vitals_finding{problem=~"cannot_ask|nothing_answers"} == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "The sidecar {{ $labels.instance }} cannot ask its peers."
      runbook_url: docs/runbooks.md#etcdvitalscannotask
  - alert: EtcdDiskSpaceLow
    expr: etcd_vitals_finding{problem="disk_space_low"} == 1
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "The disk of {{ $labels.instance }} is nearly full."
      runbook_url: docs/runbooks.md#etcddiskspacelow
  - alert: EtcdUpkeepDue
    expr: etcd_vitals_finding{problem=~"quota_near|fragmented|compaction_stalled"} == 1
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "The db of {{ $labels.instance }} needs upkeep: {{ $labels.problem }}."
      runbook_url: docs/runbooks.md#etcdupkeepdue
  - alert: EtcdDescriptorsLow
    expr: etcd_vitals_finding{problem="descriptors_low"} == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} is near its limit on open files."
      runbook_url: docs/runbooks.md#etcddescriptorslow
  - alert: EtcdVersionSkew
    expr: etcd_vitals_finding{problem="version_skew"} == 1
    for: 60m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} sees members of different versions."
      runbook_url: docs/runbooks.md#etcdversionskew
