# /etc/rancher/rke2/config.yaml.d/muster.yaml, on every agent.
# Do not use cloud-provider-name instead: RKE2 exits if node-external-ip is set too.
# The + adds to the list in config.yaml.
kubelet-arg+:
  - cloud-provider=external
