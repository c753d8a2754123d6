# For promtool test rules. Each test has the inventory "bad", with two replicas, and "good", which must not fire.
rule_files: [../../../deploy/chart/daemon-alerts.yaml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'muster_attention{job="bad", instance="a", kind="machinesWithoutNode"}', values: 45x30}
      - {series: 'muster_attention{job="bad", instance="b", kind="machinesWithoutNode"}', values: 45x30}
      - {series: 'muster_attention{job="good", kind="machinesInMaintenance"}', values: 3x30}
      - {series: 'muster_attention{job="good", kind="machinesWithoutNode"}', values: 0x30}
      - {series: 'muster_attention{job="bad", instance="a", kind="clusterSilent"}', values: 1x30}
      - {series: 'muster_attention{job="bad", instance="b", kind="clusterSilent"}', values: 1x30}
      - {series: 'muster_attention{job="good", kind="clusterSilent"}', values: 0x30}
      - {series: 'muster_attention{job="bad", instance="a", kind="machinesPending"}', values: 2x30}
      - {series: 'muster_attention{job="bad", instance="b", kind="machinesPending"}', values: 2x30}
      - {series: 'muster_attention{job="good", kind="machinesPending"}', values: 0x30}
      - {series: 'muster_tokens{job="bad", instance="a", role="ccm", state="expiring"}', values: 1x30}
      - {series: 'muster_tokens{job="bad", instance="b", role="ccm", state="expiring"}', values: 1x30}
      - {series: 'muster_tokens{job="good", role="enroll", state="expiring"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: MusterMachinesWithoutNode, exp_alerts: []}
      - eval_time: 2h
        alertname: MusterMachinesWithoutNode
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: "Active machines without a Node: 45. To see them: muster status"
      - eval_time: 2h
        alertname: MusterShimSilent
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: "Clusters whose shim does not report: 1. To see them: muster status"}
      - eval_time: 2h
        alertname: MusterMachinesPending
        exp_alerts:
          - exp_labels: {job: bad, severity: info}
            exp_annotations: {summary: "Machines that wait for approval: 2. To see them: muster list --state pending"}
      - eval_time: 2h
        alertname: MusterTokensExpiring
        exp_alerts:
          - exp_labels: {job: bad, role: ccm, severity: warning}
            exp_annotations: {summary: "Tokens with the role ccm that expire soon: 1. To see them: muster token list"}
  - interval: 5m
    input_series:
      - {series: 'muster_last_backup_timestamp_seconds{job="bad", instance="a"}', values: 0x400}
      - {series: 'muster_last_backup_timestamp_seconds{job="bad", instance="b"}', values: 0x400}
      - {series: 'muster_last_backup_timestamp_seconds{job="good"}', values: 0x287 86400x112}
    alert_rule_test:
      - {eval_time: 25h, alertname: MusterBackupOverdue, exp_alerts: []}
      - eval_time: 30h
        alertname: MusterBackupOverdue
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: "The inventory has had no backup for more than a day. To take one: muster backup FILE"}
  - interval: 1m
    input_series:
      - {series: 'muster_attention{job="bad", instance="a", kind="poolMembersFailed"}', values: 2x10}
      - {series: 'muster_attention{job="bad", instance="b", kind="poolMembersFailed"}', values: 2x10}
      - {series: 'muster_attention{job="good", kind="poolMembersFailed"}', values: 0x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: MusterPoolMembersFailed
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: "Pool members that failed to start or stop, and may be on: 2. To see them: muster pool list"}
  - interval: 1m
    input_series:
      - {series: 'muster_attention{job="bad", instance="a", kind="installsFailed"}', values: 1x20}
      - {series: 'muster_attention{job="bad", instance="b", kind="installsFailed"}', values: 1x20}
      - {series: 'muster_attention{job="bad", instance="a", kind="installsBlocked"}', values: 2x20}
      - {series: 'muster_attention{job="bad", instance="a", kind="installsStuck"}', values: 4x20}
      - {series: 'muster_attention{job="good", kind="installsFailed"}', values: 0x20}
      - {series: 'muster_attention{job="good", kind="machinesInstalling"}', values: 9x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: MusterInstallationsFailing
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: "Installations that have failed or are stuck: 7. To see them: muster status"}
  - interval: 1m
    input_series:
      - {series: 'muster_attention{job="bad", instance="a", kind="machinePoolPaused"}', values: 1x70}
      - {series: 'muster_attention{job="bad", instance="b", kind="machinePoolPaused"}', values: 1x70}
      - {series: 'muster_attention{job="bad", instance="a", kind="machinePoolHalted"}', values: 1x70}
      - {series: 'muster_attention{job="good", kind="machinePoolPaused"}', values: 0x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: MusterPoolsPaused
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: "Machine pools that are paused or halted, and so start nothing: 2. To see them: muster pool list"}
  - interval: 1m
    input_series:
      - {series: 'muster_attention{job="bad", kind="addressPoolNearlyFull"}', values: 1x20}
      - {series: 'muster_attention{job="good", kind="addressPoolNearlyFull"}', values: 0x20}
      - {series: 'muster_attention{job="bad", kind="addressConflicts"}', values: 1x20}
      - {series: 'muster_attention{job="good", kind="addressConflicts"}', values: 0x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: MusterAddressPoolNearlyFull
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: "Address pools that are nine tenths full: 1. To see them: muster address-pool list"}
      - eval_time: 5m
        alertname: MusterAddressConflicts
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations: {summary: "Addresses that two clusters have, or a Service and a machine: 1. To see them: muster address list --conflicts"}
  - interval: 1m
    input_series:
      - {series: 'muster_source_overdue{job="a", source="netbox"}', values: 1x20}
      - {series: 'muster_source_overdue{job="a", source="sheet"}', values: 0x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: MusterSourceOverdue
        exp_alerts:
          - exp_labels: {job: a, source: netbox, severity: warning}
            exp_annotations: {summary: "The sync of the source netbox has stopped, or keeps failing. Its log says why."}
  - interval: 5m
    input_series:
      - {series: 'muster_machines{job="bad", instance="a", node="notReady", maintenance="false"}', values: 2x30}
      - {series: 'muster_attention{job="bad", instance="a", kind="drainsBlocked"}', values: 1x30}
      - {series: 'muster_machines{job="bad", instance="b", node="notReady", maintenance="false"}', values: 2x30}
      - {series: 'muster_attention{job="bad", instance="b", kind="drainsBlocked"}', values: 1x30}
      - {series: 'muster_attention{job="bad", instance="a", kind="bmcsFailing"}', values: 3x30}
      - {series: 'muster_attention{job="bad", instance="b", kind="bmcsFailing"}', values: 0x30}
      - {series: 'muster_machines{job="good", node="notReady", maintenance="true"}', values: 9x30}
      - {series: 'muster_machines{job="good", node="notReady", maintenance="false"}', values: 0x22 1 1 0x6}
      - {series: 'muster_attention{job="good", kind="drainsBlocked"}', values: 0x20 1x4 0x4}
      - {series: 'muster_attention{job="good", kind="bmcsFailing"}', values: 0x22 1 1 0x6}
    alert_rule_test:
      - eval_time: 2h
        alertname: MusterNodesNotReady
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: "Machines whose Node is not Ready, outside maintenance: 2. To see them: muster list --node notReady"}
      - eval_time: 2h
        alertname: MusterBMCsFailing
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: "Machines whose BMC keeps failing: 3. To see them: muster status"}
      - eval_time: 2h
        alertname: MusterDrainsBlocked
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: "Machines whose drain is blocked: 1. To see them: muster status"}
