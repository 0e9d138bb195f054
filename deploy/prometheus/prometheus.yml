# An example to merge into your own. The rules expect the job to be called fastpath.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - fastpath.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: fastpath
    # Beyond loopback, a daemon asks for the content of its /var/lib/fastpath/read.token.
    # authorization:
    #   credentials_file: /etc/prometheus/fastpath.token
    # Set tls_cert and tls_key on each daemon, so that the token does not travel in clear text.
    # scheme: https
    # tls_config:
    #   ca_file: /etc/prometheus/fastpath-ca.crt
    static_configs:
      - targets: ["127.0.0.1:9470"]
