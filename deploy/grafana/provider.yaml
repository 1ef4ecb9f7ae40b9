apiVersion: 1
providers:
  - name: predictd
    type: file
    options:
      path: /etc/grafana/dashboards
