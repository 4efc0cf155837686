apiVersion: batch/v1
kind: CronJob
metadata:
  name: etcd-snapshot
spec:
  schedule: "17 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      activeDeadlineSeconds: 3600
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            fsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          initContainers:
          - name: install
            image: localhost/etcd-vitals:0.1.0
            imagePullPolicy: Never
            args: [install, /opt/etcd-vitals]
            securityContext: &locked-down
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
            volumeMounts:
            - {name: etcd-vitals, mountPath: /opt/etcd-vitals}
          containers:
          - name: snapshot
            image: registry.k8s.io/etcd:3.6.5-0
            command:
            - /opt/etcd-vitals/etcd-vitals
            - endpoints
            - --best
            - --endpoint=etcd-peers:2379
            - --
            - etcdctl
            - snapshot
            - save
            - /backup/$(POD_NAME).db
            env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            securityContext: *locked-down
            volumeMounts:
            - {name: etcd-vitals, mountPath: /opt/etcd-vitals, readOnly: true}
            - {name: backup, mountPath: /backup}
          volumes:
          - name: etcd-vitals
            emptyDir: {}
          - name: backup
            persistentVolumeClaim: {claimName: etcd-snapshots}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: etcd-snapshots
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
