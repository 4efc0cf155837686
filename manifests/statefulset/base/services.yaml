# Members must find each other before any of them is ready.
apiVersion: v1
kind: Service
metadata:
  name: etcd-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
  - {name: client, port: 2379}
  - {name: peer, port: 2380}
---
# Clients get only the members that can serve them.
apiVersion: v1
kind: Service
metadata:
  name: etcd
spec:
  ports:
  - {name: client, port: 2379}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: etcd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: etcd}
