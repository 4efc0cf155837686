# Mutual TLS for clients and peers, on a new cluster. docs/statefulset.md describes the two Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
configMapGenerator:
- name: etcd
  behavior: merge
  literals:
  - SCHEME=https
  - ETCD_LISTEN_CLIENT_URLS=https://0.0.0.0:2379
  - ETCD_LISTEN_PEER_URLS=https://0.0.0.0:2380
  - ETCD_CLIENT_CERT_AUTH=true
  - ETCD_TRUSTED_CA_FILE=/tls/ca.crt
  - ETCD_CERT_FILE=/tls/tls.crt
  - ETCD_KEY_FILE=/tls/tls.key
  - ETCD_PEER_CLIENT_CERT_AUTH=true
  - ETCD_PEER_TRUSTED_CA_FILE=/tls/ca.crt
  - ETCD_PEER_CERT_FILE=/tls/tls.crt
  - ETCD_PEER_KEY_FILE=/tls/tls.key
patches:
- path: certificates.yaml
