# For prometheus.yml. The token needs the role viewer: muster token create prometheus --role viewer
scrape_configs:
  - job_name: machines
    http_sd_configs:
      - url: https://muster.example.com:7441/v1/discovery/prometheus?port=9100
        authorization: {type: Bearer, credentials_file: /etc/prometheus/muster.token}
        tls_config: {ca_file: /etc/prometheus/muster-ca.crt}
    relabel_configs:
      - {source_labels: [__meta_muster_name], target_label: instance}
      - {action: labelmap, regex: __meta_muster_(cluster|zone|rack)}
      # A pool's spare is off on purpose.
      - {action: drop, source_labels: [__meta_muster_pool_state], regex: spare}

  # An exporter for BMCs runs beside Prometheus, and takes the BMC's host as a parameter.
  - job_name: bmcs
    metrics_path: /ipmi
    http_sd_configs:
      - url: https://muster.example.com:7441/v1/discovery/prometheus?target=bmc
        authorization: {type: Bearer, credentials_file: /etc/prometheus/muster.token}
        tls_config: {ca_file: /etc/prometheus/muster-ca.crt}
    relabel_configs:
      - {source_labels: [__address__], target_label: __param_target}
      - {source_labels: [__meta_muster_name], target_label: instance}
      - {target_label: __address__, replacement: "127.0.0.1:9290"}
