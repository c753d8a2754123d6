# For every machine: talosctl gen config NAME ENDPOINT --config-patch @patch.yaml
cluster:
  externalCloudProvider:
    enabled: true
