# A fleet on one Linux machine with one NVIDIA GPU. docs/guides/deploy.md says what to fill in.
# All but SeaweedFS is on the host's network, which RTP needs. Only SIP and RTP are off loopback.
name: trunkline

x-service: &service
  network_mode: host
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local  # which rotates

x-trunkline: &trunkline
  <<: *service
  init: true
  read_only: true
  tmpfs: ["/tmp:exec"]
  cap_drop: [ALL]
  stop_grace_period: 630s  # fleet.drain_s, and time to hang up

x-fleet-environment: &fleet-environment
  TRUNKLINE_REDIS_URL: redis://:${REDIS_PASSWORD:?}@127.0.0.1:6379
  WORKER_TOKEN: ${WORKER_TOKEN:?}

x-s3-user: &s3-user
  AWS_ACCESS_KEY_ID: trunkline
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?}

x-gateway-environment: &gateway-environment
  <<: [*fleet-environment, *s3-user]
  TRUNKLINE_DATA_URL: postgresql://trunkline@127.0.0.1:5432/trunkline
  PGPASSWORD: ${POSTGRES_PASSWORD:?}
  TRUNKLINE_DATA_RECORDINGS: s3://recordings
  AWS_ENDPOINT_URL: http://127.0.0.1:8333
  API_TOKEN: ${API_TOKEN:?}
  TRUNKLINE_SIP_ADVERTISE: ${PUBLIC_ADDRESS:-${ADDRESS:?}}

x-gateway: &gateway
  <<: *trunkline
  build: {context: .., dockerfile: docker/gateway.Dockerfile}
  ulimits:
    nofile: 65536
    nice: 30  # lets a media process raise its priority to -10
  volumes: ["./gateway.toml:/etc/trunkline/gateway.toml:ro"]  # its calls are in the two stores
  depends_on:  # so these are also stopped only after the gateways have drained
    redis: {condition: service_healthy}
    postgres: {condition: service_started}
    seaweedfs: {condition: service_started}
    worker: {condition: service_started}
    kamailio: {condition: service_started}

services:
  redis:
    <<: *service
    image: redis:7.2
    command:
      - redis-server
      - --bind
      - 127.0.0.1
      - --appendonly
      - "yes"
      - --requirepass
      - ${REDIS_PASSWORD:?}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    healthcheck:
      test: [CMD, sh, -c, "redis-cli ping | grep -q PONG"]
      interval: 5s
    volumes: ["redis:/data"]

  postgres:
    <<: *service
    image: postgres:18
    command: [postgres, -c, listen_addresses=127.0.0.1]
    shm_size: 256m
    environment:
      POSTGRES_USER: trunkline  # and its database
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256  # or all of this machine's users are trusted
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, trunkline]
      interval: 5s
    volumes: ["postgres:/var/lib/postgresql"]

  seaweedfs:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    network_mode: bridge  # which keeps its ports that have no password from this machine's users
    ports: ["127.0.0.1:8333:8333"]
    init: true
    entrypoint: [sh, /etc/trunkline/seaweedfs.sh]
    working_dir: /data
    environment: *s3-user
    stop_grace_period: 30s
    volumes:
      - seaweedfs:/data
      - ./seaweedfs.sh:/etc/trunkline/seaweedfs.sh:ro

  worker:
    <<: *trunkline
    build: {context: .., dockerfile: docker/worker.Dockerfile}
    environment:
      <<: *fleet-environment
      TRUNKLINE_WORKER_LISTEN: 127.0.0.1:8081
    volumes: ["models:/var/lib/trunkline"]
    depends_on:
      redis: {condition: service_healthy}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  gateway-1:
    <<: *gateway
    environment:
      <<: *gateway-environment
      TRUNKLINE_SIP_LISTEN: ${ADDRESS:?}:5062
      TRUNKLINE_HTTP_LISTEN: 127.0.0.1:8080
      TRUNKLINE_MEDIA_FIRST_PORT: 20000
      TRUNKLINE_MEDIA_LAST_PORT: 24999

  gateway-2:
    <<: *gateway
    environment:
      <<: *gateway-environment
      TRUNKLINE_SIP_LISTEN: ${ADDRESS:?}:5064
      TRUNKLINE_HTTP_LISTEN: 127.0.0.1:8090
      TRUNKLINE_MEDIA_FIRST_PORT: 25000
      TRUNKLINE_MEDIA_LAST_PORT: 29999

  kamailio:
    <<: *service
    build: {context: .., dockerfile: docker/kamailio.Dockerfile}
    cap_drop: [ALL]
    command:  # gateways have a socket of their own, so that they need not go round through a NAT
      - -ludp:${ADDRESS:?}:5060/${PUBLIC_ADDRESS:-${ADDRESS:?}}:5060
      - -ltcp:${ADDRESS:?}:5060/${PUBLIC_ADDRESS:-${ADDRESS:?}}:5060
      - -ludp:${ADDRESS:?}:5070/${ADDRESS:?}:5070
      - -AINNER_SOCKET="udp:${ADDRESS:?}:5070"
    volumes:
      - ./gateways.list:/etc/kamailio/gateways.list:ro
      - ./carriers.list:/etc/kamailio/carriers.list:ro

  prometheus:
    <<: *service
    image: prom/prometheus:v2.53.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro

  grafana:
    <<: *service
    image: grafana/grafana:11.3.0
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/trunkline.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/trunkline.yml:ro
      - ./grafana/trunkline.json:/etc/grafana/dashboards/trunkline.json:ro

volumes:
  grafana:
  models:
  postgres:
  prometheus:
  redis:
  seaweedfs:
