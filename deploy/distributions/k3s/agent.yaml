# /etc/rancher/k3s/config.yaml.d/muster.yaml, on every agent.
kubelet-arg+:
  - cloud-provider=external
