# A plain Prometheus rule file. The chart's PrometheusRule is made from it.
groups:
  - name: muster
    rules:
      - alert: MusterShimDown
        expr: absent(muster_ccm_inventory_connected)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No muster-ccm is the leader, so new Nodes stay tainted.
      - alert: MusterInventoryUnreachable
        expr: max(muster_ccm_inventory_connected) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: muster-ccm cannot follow the inventory, so new Nodes stay tainted. Its log says why.
      - alert: MusterNodesWaiting
        expr: max(muster_ccm_nodes{outcome="Waiting"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Nodes wait for a record. Their Events say what to do."
      - alert: MusterNodesFrozen
        expr: max(muster_ccm_nodes{outcome="Frozen"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Nodes have a record that is missing or outdated. Their Events say what to do."
      - alert: MusterDeletionsHeld
        expr: max by (reason) (muster_ccm_deletions_held) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} retired Nodes are kept by the guard {{ $labels.reason }}."
