apiVersion: 1
providers:
  - name: streamattn
    type: file
    options:
      path: /etc/grafana/dashboards
