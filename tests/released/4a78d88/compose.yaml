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
    healthcheck:
      test: [CMD, /opt/etcd-vitals/etcd-vitals, probe, readyz, "--url=http://etcd-vitals:2385"]
      interval: 5s
      timeout: 10s
      retries: 3
      start_period: 31m

  etcd-vitals:
    image: localhost/etcd-vitals:0.1.0
    pull_policy: never
    command:
    - serve
    - --listen=:2385
    - --install=/opt/etcd-vitals
    - --endpoint=http://etcd:2379
    - --metrics-url=http://etcd:2381
    restart: unless-stopped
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
