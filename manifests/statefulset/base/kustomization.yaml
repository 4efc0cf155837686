apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [services.yaml, statefulset.yaml]
labels:
- pairs: {app.kubernetes.io/name: etcd}
  includeSelectors: true
configMapGenerator:
# etcd, the sidecar and the probe all read these, so their addresses cannot disagree.
- name: etcd
  literals:
  - SCHEME=http
  - ETCD_DATA_DIR=/var/lib/etcd/data
  - ETCD_LISTEN_CLIENT_URLS=http://0.0.0.0:2379
  - ETCD_LISTEN_PEER_URLS=http://0.0.0.0:2380
  - ETCD_LISTEN_METRICS_URLS=http://0.0.0.0:2381
