# A plain Prometheus rule file. The chart's PrometheusRule is made from it.
# If one Prometheus watches several clusters, give each cluster's targets the label cluster.
groups:
  - name: muster
    rules:
      - alert: MusterShimDown
        # Only a leader has this metric. A cluster should have one if it had one in the last day, or if the chart's
        # ServiceMonitor finds its pods. The last line is for a Prometheus that knows of no shim at all.
        expr: |
          (
            max by (cluster, job) (max_over_time(muster_ccm_inventory_connected[1d]))
            or max by (cluster, job) (up{service="muster", endpoint="metrics"})
          )
          unless max by (cluster, job) (muster_ccm_inventory_connected)
          or (absent_over_time(muster_ccm_inventory_connected[1d]) unless on () up{service="muster", endpoint="metrics"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No muster-ccm{{ with $labels.cluster }} in the cluster {{ . }}{{ end }} is the leader, so new Nodes stay tainted."
      - alert: MusterInventoryUnreachable
        expr: min by (cluster, job) (muster_ccm_inventory_connected) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "muster-ccm{{ with $labels.cluster }} in the cluster {{ . }}{{ end }} cannot follow the inventory, so new Nodes stay tainted. Its log says why."
      - alert: MusterNodesWaiting
        expr: max by (cluster, job) (muster_ccm_nodes{outcome="Waiting"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Nodes{{ with $labels.cluster }} in the cluster {{ . }}{{ end }} wait for a record. Their Events say what to do."
      - alert: MusterNodesFrozen
        expr: max by (cluster, job) (muster_ccm_nodes{outcome="Frozen"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Nodes{{ with $labels.cluster }} in the cluster {{ . }}{{ end }} have a record that is missing or outdated. Their Events say what to do."
      - alert: MusterDeletionsHeld
        expr: max by (cluster, job, reason) (muster_ccm_deletions_held) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} retired Nodes{{ with $labels.cluster }} in the cluster {{ . }}{{ end }} are kept by the guard {{ $labels.reason }}."
      - alert: MusterServicesWaiting
        expr: sum by (cluster, job) (muster_ccm_services{outcome="Waiting"} or muster_ccm_services{outcome="Conflict"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Services{{ with $labels.cluster }} in the cluster {{ . }}{{ end }} wait for an address, or have a conflict. Their Events say what to do."
