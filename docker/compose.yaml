# A fleet on one Linux machine with one NVIDIA GPU. docs/guides/deploy.md says what to fill in.
# Everything is on the host's network, which RTP needs. All but SIP and RTP binds to loopback.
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

x-gateway-environment: &gateway-environment
  <<: *fleet-environment
  API_TOKEN: ${API_TOKEN:?}
  TRUNKLINE_SIP_ADVERTISE: ${PUBLIC_ADDRESS:-${ADDRESS:?}}

x-gateway: &gateway
  <<: *trunkline
  build: {context: .., dockerfile: docker/gateway.Dockerfile}
  ulimits:
    nofile: 65536
    nice: 30  # lets a media process raise its priority to -10
  depends_on:  # so these are also stopped only after the gateways have drained
    redis: {condition: service_healthy}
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
    volumes:
      - gateway-1:/var/lib/trunkline
      - ./gateway.toml:/etc/trunkline/gateway.toml:ro

  gateway-2:
    <<: *gateway
    environment:
      <<: *gateway-environment
      TRUNKLINE_SIP_LISTEN: ${ADDRESS:?}:5064
      TRUNKLINE_HTTP_LISTEN: 127.0.0.1:8090
      TRUNKLINE_MEDIA_FIRST_PORT: 25000
      TRUNKLINE_MEDIA_LAST_PORT: 29999
    volumes:
      - gateway-2:/var/lib/trunkline
      - ./gateway.toml:/etc/trunkline/gateway.toml:ro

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
  gateway-1:
  gateway-2:
  grafana:
  models:
  prometheus:
  redis:
