# Adds etcd-vitals to kubeadm's etcd pod, for Kubernetes 1.30 to 1.34. See docs/kubeadm.md.
spec:
  # etcd's threads tell slow from stuck. With no capability the sidecar sees them, and none of etcd's files.
  shareProcessNamespace: true
  containers:
  # etcd must stay first: `kubeadm upgrade` reads etcd's version from the first container's tag.
  - name: etcd
    # Run inside etcd's container, these fall back to etcd itself when the sidecar is dead.
    startupProbe:
      httpGet: null
      exec:
        command: [/opt/etcd-vitals/etcd-vitals, probe, startupz, --etcd-config=/etc/kubernetes/manifests/etcd.yaml]
      initialDelaySeconds: 0
      timeoutSeconds: 15
      # 31 minutes: keep it above --busy-timeout.
      periodSeconds: 5
      failureThreshold: 372
    livenessProbe:
      httpGet: null
      exec:
        command: [/opt/etcd-vitals/etcd-vitals, probe, livez, --etcd-config=/etc/kubernetes/manifests/etcd.yaml]
      initialDelaySeconds: 0
      timeoutSeconds: 15
      periodSeconds: 10
      failureThreshold: 6
    readinessProbe:
      httpGet: {host: 127.0.0.1, port: 2385, path: /readyz, scheme: HTTP}
      timeoutSeconds: 5
      periodSeconds: 1
      failureThreshold: 3
    volumeMounts:
    - {name: etcd-vitals, mountPath: /opt/etcd-vitals, readOnly: true}
    - {name: manifests, mountPath: /etc/kubernetes/manifests, readOnly: true}
  # An ordinary container: as an init container or native sidecar, it could keep etcd from starting.
  - name: etcd-vitals
    image: localhost/etcd-vitals:0.1.0
    # While a pull hangs, the kubelet does not restart etcd.
    imagePullPolicy: Never
    args:
    - serve
    - --install=/opt/etcd-vitals
    - --etcd-config=/etc/kubernetes/manifests/etcd.yaml
    - --metrics-listen=:2386
    - --cacert=/pki/ca.crt
    - --cert=/pki/healthcheck-client.crt
    - --key=/pki/healthcheck-client.key
    ports:
    - {name: vitals, containerPort: 2386}
    resources:
      requests: {cpu: 10m, memory: 32Mi}
    securityContext:
      # kubeadm's key and manifest are readable by root alone.
      runAsUser: 0
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts:
    - {name: etcd-vitals, mountPath: /opt/etcd-vitals}
    - {name: manifests, mountPath: /etc/kubernetes/manifests, readOnly: true}
    # File by file, since the CA's key lies in the same folder.
    - {name: etcd-certs, subPath: ca.crt, mountPath: /pki/ca.crt, readOnly: true}
    - {name: etcd-certs, subPath: healthcheck-client.crt, mountPath: /pki/healthcheck-client.crt, readOnly: true}
    - {name: etcd-certs, subPath: healthcheck-client.key, mountPath: /pki/healthcheck-client.key, readOnly: true}
  volumes:
  # On the host, so that the probe outlives the pod and its image.
  - name: etcd-vitals
    hostPath: {path: /var/lib/etcd-vitals, type: DirectoryOrCreate}
  - name: manifests
    hostPath: {path: /etc/kubernetes/manifests, type: DirectoryOrCreate}
