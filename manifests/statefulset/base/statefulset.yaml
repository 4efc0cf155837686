apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  serviceName: etcd-peers
  replicas: 3
  # In order, the first pod would wait for a quorum that is never started.
  podManagementPolicy: Parallel
  template:
    spec:
      # etcd's threads tell slow from stuck.
      shareProcessNamespace: true
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: etcd}
      containers:
      - name: etcd
        image: registry.k8s.io/etcd:3.6.5-0
        command: [etcd]
        envFrom:
        - configMapRef: {name: etcd}
        env:
        - name: ETCD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - {name: DOMAIN, value: etcd-peers.$(NAMESPACE).svc}
        - {name: ETCD_ADVERTISE_CLIENT_URLS, value: "$(SCHEME)://$(ETCD_NAME).$(DOMAIN):2379"}
        - {name: ETCD_INITIAL_ADVERTISE_PEER_URLS, value: "$(SCHEME)://$(ETCD_NAME).$(DOMAIN):2380"}
        - name: ETCD_INITIAL_CLUSTER
          value: etcd-0=$(SCHEME)://etcd-0.$(DOMAIN):2380,etcd-1=$(SCHEME)://etcd-1.$(DOMAIN):2380,etcd-2=$(SCHEME)://etcd-2.$(DOMAIN):2380
        ports:
        - {name: client, containerPort: 2379}
        - {name: peer, containerPort: 2380}
        - {name: metrics, containerPort: 2381}
        # Run inside etcd's container, these fall back to etcd itself when the sidecar is dead.
        startupProbe:
          exec:
            command: [/opt/etcd-vitals/etcd-vitals, probe, startupz]
          timeoutSeconds: 15
          # 31 minutes: keep it above --busy-timeout.
          periodSeconds: 5
          failureThreshold: 372
        livenessProbe:
          exec:
            command: [/opt/etcd-vitals/etcd-vitals, probe, livez]
          timeoutSeconds: 15
          periodSeconds: 10
          failureThreshold: 6
        readinessProbe:
          httpGet: {port: 2385, path: /readyz}
          timeoutSeconds: 5
          periodSeconds: 1
          failureThreshold: 3
        resources:
          requests: {cpu: 100m, memory: 256Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: data, mountPath: /var/lib/etcd}
        - {name: etcd-vitals, mountPath: /opt/etcd-vitals, readOnly: true}
      # An ordinary container: as an init container or native sidecar, it could keep etcd from starting.
      - name: etcd-vitals
        image: localhost/etcd-vitals:0.1.0
        # While a pull hangs, the kubelet does not restart etcd.
        imagePullPolicy: Never
        args: [serve, "--listen=:2385", --install=/opt/etcd-vitals]
        envFrom:
        - configMapRef: {name: etcd}
        ports:
        - {name: vitals, containerPort: 2385}
        resources:
          requests: {cpu: 10m, memory: 32Mi}
        securityContext:
          # As etcd's user, it could read etcd's keys and data through /proc.
          runAsUser: 65533
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: etcd-vitals, mountPath: /opt/etcd-vitals}
        # An empty folder of etcd's volume shows the free space, and none of the data.
        - {name: data, subPath: vitals, mountPath: /volume, readOnly: true}
      volumes:
      - name: etcd-vitals
        emptyDir: {}
  volumeClaimTemplates:
  - metadata:
      name: data
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 8Gi}
