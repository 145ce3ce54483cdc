global:
  scrape_interval: 30s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: armproxy
    static_configs:
      - targets: ["armproxy:8080"]
