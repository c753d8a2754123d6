# For promtool test rules. In each test the cluster good is healthy, and must not hide bad.
rule_files: [../../../deploy/chart/alerts.yaml]
tests:
  - name: each alert names its cluster
    interval: 1m
    input_series:
      - {series: 'muster_ccm_inventory_connected{cluster="good"}', values: 1x70}
      - {series: 'muster_ccm_inventory_connected{cluster="bad"}', values: 0x70}
      - {series: 'muster_ccm_nodes{cluster="good", outcome="Waiting"}', values: 0x70}
      - {series: 'muster_ccm_nodes{cluster="bad", outcome="Waiting"}', values: 2x70}
      - {series: 'muster_ccm_nodes{cluster="bad", outcome="Frozen"}', values: 3x70}
      - {series: 'muster_ccm_deletions_held{cluster="bad", reason="Budget"}', values: 4x70}
    alert_rule_test:
      - {eval_time: 70m, alertname: MusterShimDown, exp_alerts: []}
      - eval_time: 70m
        alertname: MusterInventoryUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, cluster: bad}
            exp_annotations: {summary: "muster-ccm in the cluster bad cannot follow the inventory, so new Nodes stay tainted. Its log says why."}
      - eval_time: 70m
        alertname: MusterNodesWaiting
        exp_alerts:
          - exp_labels: {severity: warning, cluster: bad}
            exp_annotations: {summary: 2 Nodes in the cluster bad wait for a record. Their Events say what to do.}
      - eval_time: 70m
        alertname: MusterNodesFrozen
        exp_alerts:
          - exp_labels: {severity: warning, cluster: bad}
            exp_annotations: {summary: 3 Nodes in the cluster bad have a record that is missing or outdated. Their Events say what to do.}
      - eval_time: 70m
        alertname: MusterDeletionsHeld
        exp_alerts:
          - exp_labels: {severity: info, cluster: bad, reason: Budget}
            exp_annotations: {summary: 4 retired Nodes in the cluster bad are kept by the guard Budget.}

  - name: a leader that is gone, or never came, is noticed, and a change of leader is not
    interval: 1m
    input_series:
      - {series: 'muster_ccm_inventory_connected{cluster="good", instance="a"}', values: 1x5 stale}
      - {series: 'muster_ccm_inventory_connected{cluster="good", instance="b"}', values: _x6 1x30}
      - {series: 'muster_ccm_inventory_connected{cluster="bad", instance="a"}', values: 1x5 stale}
      - {series: 'up{cluster="new", service="muster", endpoint="metrics"}', values: 0x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: MusterShimDown
        exp_alerts:
          - exp_labels: {severity: critical, cluster: bad}
            exp_annotations: {summary: "No muster-ccm in the cluster bad is the leader, so new Nodes stay tainted."}
          - exp_labels: {severity: critical, cluster: new}
            exp_annotations: {summary: "No muster-ccm in the cluster new is the leader, so new Nodes stay tainted."}

  - name: without a cluster label, a healthy shim still hides no other
    interval: 1m
    input_series:
      - {series: 'muster_ccm_inventory_connected{instance="good"}', values: 1x10}
      - {series: 'muster_ccm_inventory_connected{instance="bad"}', values: 0x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: MusterInventoryUnreachable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "muster-ccm cannot follow the inventory, so new Nodes stay tainted. Its log says why."}

  - name: no shim at all
    alert_rule_test:
      - eval_time: 15m
        alertname: MusterShimDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No muster-ccm is the leader, so new Nodes stay tainted."}

  - name: Services that wait
    interval: 1m
    input_series:
      - {series: 'muster_ccm_services{cluster="bad", outcome="Waiting"}', values: 2x20}
      - {series: 'muster_ccm_services{cluster="bad", outcome="Conflict"}', values: 1x20}
      - {series: 'muster_ccm_services{cluster="good", outcome="Assigned"}', values: 9x20}
      - {series: 'muster_ccm_services{cluster="good", outcome="Waiting"}', values: 0x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: MusterServicesWaiting
        exp_alerts:
          - exp_labels: {severity: warning, cluster: bad}
            exp_annotations: {summary: "3 Services in the cluster bad wait for an address, or have a conflict. Their Events say what to do."}
