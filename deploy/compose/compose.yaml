# predictd, with Prometheus and Grafana watching it. From the repository's root:
#
#   MODELS=$PWD/my-models docker compose -f deploy/compose/compose.yaml up
#
# Nothing here asks for a password, so every port is published on the loopback address only.
name: predictd

services:
  predictd:
    build:
      context: ../..
      target: cpu
    image: predictd
    pull_policy: build
    volumes:
      - ${MODELS:-../../examples/models}:/models:ro
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:8001:8001
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    # Requests in flight have 20 seconds, and a run that cannot be interrupted 5 more.
    stop_grace_period: 30s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.53.4
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:9090:9090
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/predictd.json
    volumes:
      - ../grafana/datasource.yaml:/etc/grafana/provisioning/datasources/predictd.yaml:ro
      - ../grafana/provider.yaml:/etc/grafana/provisioning/dashboards/predictd.yaml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/predictd.json:ro
    ports:
      - 127.0.0.1:3000:3000
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  prometheus:
