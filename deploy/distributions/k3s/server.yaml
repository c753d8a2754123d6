# /etc/rancher/k3s/config.yaml.d/muster.yaml, on every server. Restart the servers with etcd first.
disable-cloud-controller: true
# The + adds to the list in config.yaml.
kubelet-arg+:
  - cloud-provider=external
