# /etc/rancher/rke2/config.yaml.d/muster.yaml, on every server.
disable-cloud-controller: true
cloud-provider-name: external
