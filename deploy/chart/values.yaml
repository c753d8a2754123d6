image:
  # `make image` builds this one. Side-load it, or push it and name it here.
  repository: localhost/muster
  # Default: the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The Secret that says how to reach the daemon, under the key cloud-config.yaml.
# All of its keys appear in /etc/muster. Not used with daemon.enabled.
cloudConfigSecret: muster-cloud-config

# If set, the shim gets a token of its ServiceAccount for this audience. Its cloud-config then needs no secret,
# only tokenFile: /var/run/secrets/muster/token
serviceAccountTokenAudience: ""

# The cloud-config's settings, such as drain, joinTokens or loadBalancers. Give them
# here and not in the Secret, since the shim's rights follow from them.
config: {}

# Flags for muster-ccm, by name without dashes, over the chart's own defaults:
# bind-address, leader-elect and profiling. An empty value drops a default.
extraArgs: {}

# Each needs a Node of its own; one that finds none stays Pending, and does no harm.
replicas: 2

# Health and metrics, on the host's network.
port: 10268

apiServer:
  # Replaces the address of the kubernetes Service. It must be in the API server's certificate.
  host: ""
  port: 6443
  # Tried in order when that does not answer, as before kube-proxy runs.
  fallbacks:
    - 127.0.0.1:6443 # kubeadm, k3s, RKE2, RKE1
    - 127.0.0.1:7445 # Talos's KubePrism
    - 127.0.0.1:7443 # k0s's node-local load balancer
    - 127.0.0.1:443 # kOps
    - 127.0.0.1:6444 # a k3s agent's load balancer
    - "[::1]:6443" # an RKE2 agent's, with IPv6
    - "[::1]:6444" # a k3s agent's, with IPv6
    - "[::1]:7443" # k0s's, where localhost resolves to ::1

# Control-plane Nodes are always preferred. This forbids the others, which keeps the
# shim's rights off the workers. k0s may have no control-plane Node.
controlPlaneOnly: false
nodeSelector: {}
# Replaces the chart's own affinity.
affinity: {}
extraTolerations: []
priorityClassName: system-cluster-critical

resources:
  requests: {cpu: 50m, memory: 64Mi}
podAnnotations: {}
podLabels: {}
# Merged over the chart's own, such as for seLinuxOptions.
podSecurityContext: {}
extraEnv: []
# Mounted in both containers.
extraVolumes: []
extraVolumeMounts: []

# Runs the daemon beside the shim, in the same pod.
daemon:
  enabled: false
  # Either the one Node that keeps the inventory, in hostPath...
  nodeName: ""
  hostPath: /var/lib/muster-in-cluster
  # ...or an etcd cluster, and then each replica has a daemon.
  etcd:
    endpoints: []
    prefix: ""
    # A Secret with ca.crt, tls.crt and tls.key.
    tlsSecret: ""
    # If etcd has authentication: a user, and a Secret with its password under the key password.
    username: ""
    passwordSecret: ""
  # The first machines, as the text of a file that `muster import` reads:
  # --set-file daemon.seedInventory=machines.csv
  seedInventory: ""
  # A Secret with the key credentials.yaml, and any files that it names.
  bmcCredentialsSecret: ""
  # A Secret with the key oidc.yaml, and any files that it names.
  oidcSecret: ""
  # Names and IPs for its certificate, besides localhost.
  tlsSANs: []
  # A Secret with tls.crt, tls.key, tokens.yaml and cloud-config.yaml, instead of the
  # one that the chart makes. Use it where `helm template` would make a new one each time.
  existingSecret: ""
  # On the host's network. Empty means all of its addresses; 127.0.0.1 keeps it to the Node.
  listenAddress: ""
  grpcPort: 7440
  httpPort: 7441
  # Flags for `muster serve`.
  extraArgs: {}
  resources:
    requests: {cpu: 50m, memory: 64Mi}

# Lets cluster-autoscaler switch the machines of this cluster's pools. The shim's token must have been made with --scale.
autoscaler:
  # Runs the autoscaler beside the shim, on a Unix socket, and gives the pod its rights.
  enabled: false
  # The autoscaler's own image, as its release notes name it. Its minor version should be that of your Kubernetes.
  image: ""
  # Flags for cluster-autoscaler, such as scale-down-unneeded-time.
  extraArgs: {}
  # Its health and metrics, on the host's network, at 127.0.0.1.
  port: 8085
  resources:
    requests: {cpu: 100m, memory: 300Mi}
  # Instead of enabled, for an autoscaler that you run yourself: a port on the host's network that needs a client certificate.
  external:
    # A Secret with tls.crt, tls.key, and the ca.crt that signs the autoscaler's certificate.
    tlsSecret: ""
    port: 7442

# Runs muster sync netbox in a pod of its own, if url is set. Run it in one cluster only.
syncNetBox:
  url: ""
  # A Secret with netbox.token, and with the output of this command as client.yaml:
  #   muster token create sync-netbox --role editor -o cloud-config
  secret: ""
  # The Secret also has netbox-ca.crt, which signs NetBox's certificate.
  privateCA: false
  source: netbox
  every: 5m
  # More flags, such as [--filter=role=server, --prune].
  args: []
  resources:
    requests: {cpu: 10m, memory: 100Mi}

# Takes backups with a CronJob, if claim is set.
backup:
  # A PersistentVolumeClaim of yours, so that the backups outlive the release. Keep it off the daemon's disk.
  claim: ""
  # Not needed for the chart's own daemon, unless its existingSecret lacks backup.yaml. A Secret with
  # the output of this command as client.yaml:
  #   muster token create backups --role backup -o cloud-config
  secret: ""
  schedule: "17 * * * *"
  # The 24 newest backups are kept, and one for each of this many days.
  keepDays: 30
  resources:
    requests: {cpu: 10m, memory: 100Mi}

# A ConfigMap with the dashboard, for Grafana's sidecar. The default label is grafana_dashboard: "1".
dashboard:
  enabled: false
  labels: {}

# Both need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  # Scrapes the chart's daemon with a viewer's token, which adds the series by cluster and pool.
  # A daemon.existingSecret then needs ca.crt and metrics.token.
  withToken: false
  labels: {}
  interval: 30s
alerts:
  enabled: false
  labels: {}
