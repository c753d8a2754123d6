# /etc/rancher/rke2/config.yaml.d/muster.yaml, on every agent.
cloud-provider-name: external
