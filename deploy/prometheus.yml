scrape_configs:
  - job_name: cameo
    scrape_interval: 5s
    static_configs:
      - targets: [cameo:8002]
