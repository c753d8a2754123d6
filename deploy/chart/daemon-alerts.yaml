# A plain Prometheus rule file for muster serve. The chart's PrometheusRule has these, and the shim's from alerts.yaml.
#
# muster_attention has the counts of muster status. A scrape with a token also has them by cluster and pool, in
# muster_cluster_attention. "A or on (job) B" takes B only for a job that lacks A, so nothing fires twice.
#
# Replicas report the same inventory, so each rule takes their maximum. Give each inventory a job of its own.
groups:
  - name: muster-daemon
    rules:
      - alert: MusterMachinesWithoutNode
        expr: |
          max by (job, cluster, pool) (
            muster_cluster_attention{kind="machinesWithoutNode"} or on (job) muster_attention{kind="machinesWithoutNode"}
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Active machines without a Node: {{ $value }}. To see them: muster status"
      - alert: MusterNodesNotReady
        expr: |
          max by (job, cluster, pool) (
            muster_cluster_machines{node="notReady", maintenance="false"} or on (job) muster_machines{node="notReady", maintenance="false"}
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Machines whose Node is not Ready, outside maintenance: {{ $value }}. To see them: muster list --node notReady"
      - alert: MusterBMCsFailing
        expr: |
          max by (job, cluster, pool) (
            muster_cluster_attention{kind="bmcsFailing"} or on (job) muster_attention{kind="bmcsFailing"}
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Machines whose BMC keeps failing: {{ $value }}. To see them: muster status"
      - alert: MusterDrainsBlocked
        expr: |
          max by (job, cluster, pool) (
            muster_cluster_attention{kind="drainsBlocked"} or on (job) muster_attention{kind="drainsBlocked"}
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Machines whose drain is blocked: {{ $value }}. To see them: muster status"
      - alert: MusterShimSilent
        expr: |
          max by (job, cluster, pool) (
            muster_cluster_attention{kind="clusterSilent"} or on (job) muster_attention{kind="clusterSilent"}
          ) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Clusters whose shim does not report: {{ $value }}. To see them: muster status"
      - alert: MusterMachinesPending
        expr: |
          max by (job, cluster, pool) (
            muster_cluster_attention{kind="machinesPending"} or on (job) muster_attention{kind="machinesPending"}
          ) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Machines that wait for approval: {{ $value }}. To see them: muster list --state pending"
      - alert: MusterInstallationsFailing
        expr: |
          sum without (kind) (max by (job, cluster, pool, kind) (
            muster_cluster_attention{kind=~"installsFailed|installsBlocked|installsStuck"}
            or on (job) muster_attention{kind=~"installsFailed|installsBlocked|installsStuck"}
          )) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Installations that have failed or are stuck: {{ $value }}. To see them: muster status"
      # Tokens for enrolment and boot data are usually meant to expire.
      - alert: MusterTokensExpiring
        expr: max by (job, role) (muster_tokens{state="expiring", role!~"enroll|boot"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Tokens with the role {{ $labels.role }} that expire soon: {{ $value }}. To see them: muster token list"
      # The time is 0 until the first backup, so this also fires for a daemon that has never had one.
      - alert: MusterBackupOverdue
        expr: time() - max by (job) (muster_last_backup_timestamp_seconds) > 26 * 3600
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "The inventory has had no backup for more than a day. To take one: muster backup FILE"
      - alert: MusterPoolMembersFailed
        expr: |
          max by (job, cluster, pool) (
            muster_cluster_attention{kind="poolMembersFailed"} or on (job) muster_attention{kind="poolMembersFailed"}
          ) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pool members that failed to start or stop, and may be on: {{ $value }}. To see them: muster pool list"
      - alert: MusterPoolsPaused
        expr: |
          sum without (kind) (max by (job, cluster, pool, kind) (
            muster_cluster_attention{kind=~"machinePoolPaused|machinePoolHalted"}
            or on (job) muster_attention{kind=~"machinePoolPaused|machinePoolHalted"}
          )) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Machine pools that are paused or halted, and so start nothing: {{ $value }}. To see them: muster pool list"
      - alert: MusterAddressPoolNearlyFull
        expr: |
          max by (job, cluster, pool) (
            muster_cluster_attention{kind="addressPoolNearlyFull"} or on (job) muster_attention{kind="addressPoolNearlyFull"}
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Address pools that are nine tenths full: {{ $value }}. To see them: muster address-pool list"
      - alert: MusterAddressConflicts
        expr: |
          max by (job, cluster, pool) (
            muster_cluster_attention{kind="addressConflicts"} or on (job) muster_attention{kind="addressConflicts"}
          ) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Addresses that two clusters have, or a Service and a machine: {{ $value }}. To see them: muster address list --conflicts"
      - alert: MusterSourceRowsLeftOut
        expr: |
          max by (job, cluster, pool) (
            muster_cluster_attention{kind="sourceRowsLeftOut"} or on (job) muster_attention{kind="sourceRowsLeftOut"}
          ) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Rows that the last import or sync of a source left out: {{ $value }}. To see the source: muster sources"
      # This is the kind sourceOverdue, with the name of each source.
      - alert: MusterSourceOverdue
        expr: max by (job, source) (muster_source_overdue) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The sync of the source {{ $labels.source }} has stopped, or keeps failing. Its log says why."
