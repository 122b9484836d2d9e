global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: streamattn # StreamattnDown looks for this name.
    static_configs:
      - targets: [streamattn:9474]
