# A whole configuration. To add it to yours, copy the two entries.
rule_files:
  - xdplimit-alerts.yml

scrape_configs:
  - job_name: xdplimit
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:9464"]
