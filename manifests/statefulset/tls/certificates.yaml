apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  template:
    spec:
      containers:
      - name: etcd
        volumeMounts:
        - {name: etcd-tls, mountPath: /tls, readOnly: true}
      - name: etcd-vitals
        env:
        - {name: ETCD_VITALS_CACERT, value: /tls/ca.crt}
        - {name: ETCD_VITALS_CERT, value: /tls/tls.crt}
        - {name: ETCD_VITALS_KEY, value: /tls/tls.key}
        - {name: ETCD_VITALS_TLS_SERVER_NAME, value: etcd}
        volumeMounts:
        - {name: etcd-vitals-tls, mountPath: /tls, readOnly: true}
      volumes:
      - name: etcd-tls
        secret: {secretName: etcd-tls, defaultMode: 0440}
      # Optional, or a missing Secret would keep etcd from starting too.
      - name: etcd-vitals-tls
        secret: {secretName: etcd-vitals-tls, defaultMode: 0440, optional: true}
