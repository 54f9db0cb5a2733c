# The addresses are those in compose.yaml.
global:
  scrape_interval: 5s

scrape_configs:
  - job_name: trunkline-gateway
    static_configs:
      - targets: ["127.0.0.1:8080", "127.0.0.1:8090"]
  - job_name: trunkline-worker
    static_configs:
      - targets: ["127.0.0.1:8081"]
