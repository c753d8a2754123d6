# Merge into cluster.yml, and put the two files beside it.
cloud_provider:
  name: external
addons_include:
  - muster-secret.yaml
  - muster.yaml
