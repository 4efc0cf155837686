# Values for the Bitnami etcd chart. Where it is a subchart, as in Milvus and APISIX, nest them under `etcd:`.
metrics:
  # A listener of its own answers before first quorum, and needs no login.
  useSeparateEndpoint: true

# etcd's threads tell slow from stuck.
shareProcessNamespace: true

sidecars:
- name: etcd-vitals
  image: localhost/etcd-vitals:0.1.0
  # While a pull hangs, the kubelet does not restart etcd.
  imagePullPolicy: Never
  args:
  - serve
  - --listen=:2385
  - --install=/opt/etcd-vitals
  - --endpoint={{ include "etcd.clientProtocol" . }}://127.0.0.1:{{ .Values.containerPorts.client }}
  - --peer-url={{ include "etcd.peerProtocol" . }}://127.0.0.1:{{ .Values.containerPorts.peer }}
  - --metrics-url=http://127.0.0.1:{{ .Values.containerPorts.metrics }}
  ports:
  - {name: vitals, containerPort: 2385}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  securityContext:
    runAsNonRoot: true
    # As etcd's user, 1001, it could read etcd's keys and data through /proc.
    runAsUser: 65533
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  volumeMounts:
  - {name: etcd-vitals, mountPath: /opt/etcd-vitals}
extraVolumes:
- name: etcd-vitals
  emptyDir: {}
extraVolumeMounts:
- {name: etcd-vitals, mountPath: /opt/etcd-vitals, readOnly: true}

# With the sidecar dead, these find etcd through the ETCD_LISTEN_* variables of its container.
customStartupProbe:
  exec:
    command: [/opt/etcd-vitals/etcd-vitals, probe, startupz]
  timeoutSeconds: 15
  # 31 minutes: keep it above --busy-timeout.
  periodSeconds: 5
  failureThreshold: 372
customLivenessProbe:
  exec:
    command: [/opt/etcd-vitals/etcd-vitals, probe, livez]
  timeoutSeconds: 15
  periodSeconds: 10
  failureThreshold: 6
customReadinessProbe:
  httpGet: {port: 2385, path: /readyz}
  timeoutSeconds: 5
  periodSeconds: 1
  failureThreshold: 3
