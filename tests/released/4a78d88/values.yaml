metrics:
  useSeparateEndpoint: true

sidecars:
- name: etcd-vitals
  image: localhost/etcd-vitals:0.1.0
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
    runAsUser: 1001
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

customStartupProbe:
  exec:
    command: [/opt/etcd-vitals/etcd-vitals, probe, startupz]
  timeoutSeconds: 15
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
