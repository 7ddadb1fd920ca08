rule_files: [alerts.yaml]

scrape_configs:
  # The alerts expect this name. List each replica, as each has its own counts.
  - job_name: assent
    scrape_interval: 15s
    authorization: {credentials_file: assent.key}
    static_configs:
      - targets: ["127.0.0.1:8470"]
