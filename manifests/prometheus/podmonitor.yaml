# For the Prometheus Operator. Finds the sidecars of the kubeadm patch, the StatefulSet and the chart,
# in any namespace, by the name of their port.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: etcd-vitals
spec:
  namespaceSelector: {any: true}
  selector: {}
  podMetricsEndpoints:
  - port: vitals
    interval: 15s
    relabelings:
    - {targetLabel: job, replacement: etcd-vitals}
    # Unlike its address, a pod's name survives its deletion.
    - {targetLabel: instance, sourceLabels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_name], separator: /}
