# Hermes -> Collector -> Tempo and Prometheus -> Grafana, for one machine. Start it with `docker compose up -d`.
# Every port is on loopback: only Grafana has a login (admin, admin at first).
name: hermes-observability

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: [--config=/etc/collector.yaml]
    volumes: [./collector.yaml:/etc/collector.yaml:ro]
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    depends_on: [prometheus, tempo]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.enable-otlp-receiver
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  tempo:
    image: grafana/tempo:2.8.2
    command: [-config.file=/etc/tempo.yaml]
    volumes: [./tempo.yaml:/etc/tempo.yaml:ro, tempo:/var/tempo]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/hermes-overview.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/hermes.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/hermes.yaml:ro
      - ./dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus, tempo]
    restart: unless-stopped

volumes:
  grafana:
  prometheus:
  tempo:
