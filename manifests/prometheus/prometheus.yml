# The rules and the dashboard expect the job to be called etcd-vitals.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yml]
scrape_configs:
- job_name: etcd-vitals
  static_configs:
  # One for each member: its --metrics-listen (2386 in the kubeadm patch), or its --listen.
  - targets: ["127.0.0.1:2385"]
