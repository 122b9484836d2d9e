# ./make-passwords.sh && docker compose up -d --wait
name: streamattn

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # It rotates; the default driver fills the disk.

services:
  mosquitto:
    <<: *confined
    image: eclipse-mosquitto:2.0.22
    user: "1883:1883"
    entrypoint: [sh, /mosquitto/config/start.sh]
    stop_grace_period: 30s # It saves its queues on the way out.
    ports: ["${MQTT_ADDRESS:-127.0.0.1}:1883:1883"]
    tmpfs: ["/mosquitto/run:uid=1883,gid=1883,mode=0700"]
    volumes:
      - ./mosquitto:/mosquitto/config:ro
      - mosquitto:/mosquitto/data
      - type: bind
        source: ./secrets/mqtt
        target: /mosquitto/logins
        read_only: true
        bind: { create_host_path: false }

  streamattn:
    <<: *confined
    build: ..
    image: streamattn:local
    pull_policy: build
    depends_on: [mosquitto]
    stop_grace_period: 20s
    ports: ["127.0.0.1:9474:9474"]
    secrets: [streamattn]
    environment:
      STREAMATTN_BROKER: mqtt://mosquitto:1883
      STREAMATTN_USERNAME: streamattn
      STREAMATTN_PASSWORD_FILE: /run/secrets/streamattn
      STREAMATTN_CONFIG: /etc/streamattn/streamattn.toml
      STREAMATTN_TEMPLATES: /etc/streamattn/templates
    volumes:
      - ./streamattn.toml:/etc/streamattn/streamattn.toml:ro
      - ./templates:/etc/streamattn/templates:ro
      - state:/var/lib/streamattn
      - kernels:/var/cache/streamattn
    healthcheck: # Readiness, so that `up --wait` returns once what is published will be learned.
      test: [CMD, python, /opt/probe.py, /readyz]
      interval: 10s
      start_period: 10m

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.1
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.4.10
    ports: ["127.0.0.1:3000:3000"]
    secrets: [grafana]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
      # Without this, Grafana doesn't escape a double quote in a stream's name.
      GF_FEATURE_TOGGLES_ENABLE: prometheusSpecialCharsInLabelValues
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    tmpfs: [/tmp]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

  # The command line, logged in as the operator: docker compose run --rm cli watch
  cli:
    <<: *confined
    profiles: [cli]
    image: streamattn:local
    pull_policy: never
    restart: "no"
    command: [--help]
    healthcheck: { disable: true }
    secrets: [operator]
    environment:
      STREAMATTN_BROKER: mqtt://mosquitto:1883
      STREAMATTN_USERNAME: operator
      STREAMATTN_PASSWORD_FILE: /run/secrets/operator
      STREAMATTN_HTTP: streamattn:9474

secrets:
  streamattn: { file: secrets/mqtt/streamattn }
  operator: { file: secrets/mqtt/operator }
  grafana: { file: secrets/grafana }

volumes:
  mosquitto:
  state:
  kernels:
  prometheus:
  grafana:
