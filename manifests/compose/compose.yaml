# One member. Let other services wait for it with `depends_on: {etcd: {condition: service_healthy}}`.
services:
  etcd:
    image: registry.k8s.io/etcd:3.6.5-0
    command: [etcd]
    restart: unless-stopped
    environment:
      ETCD_DATA_DIR: /var/lib/etcd
      ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
      ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
      ETCD_LISTEN_METRICS_URLS: http://0.0.0.0:2381
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd:2379
    volumes:
    - data:/var/lib/etcd
    - probe:/opt/etcd-vitals:ro
    # Compose restarts nothing for being unhealthy, so the question is readiness.
    healthcheck:
      test: [CMD, /opt/etcd-vitals/etcd-vitals, probe, readyz, "--url=http://etcd-vitals:2385"]
      interval: 5s
      timeout: 10s
      retries: 3
      start_period: 31m

  # On a network of its own: one shared with etcd would be lost at each restart of etcd.
  etcd-vitals:
    image: localhost/etcd-vitals:0.1.0
    pull_policy: never
    # etcd's threads tell slow from stuck. In a namespace shared by the two, the end of one would end the other.
    pid: host
    command:
    - serve
    - --listen=:2385
    - --install=/opt/etcd-vitals
    - --endpoint=http://etcd:2379
    - --metrics-url=http://etcd:2381
    restart: unless-stopped
    # A new volume belongs to root.
    user: "0"
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ports: ["127.0.0.1:2385:2385"]
    volumes:
    - probe:/opt/etcd-vitals

volumes:
  data:
  probe:
