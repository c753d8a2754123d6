# A channel for the Cluster's spec.addons. Put muster.yaml beside it.
# Rendered by scripts/render-kops-addon. Run that again whenever muster.yaml changes.
kind: Addons
metadata:
  name: muster
spec:
  addons:
    - name: muster-ccm
      selector:
        app.kubernetes.io/part-of: muster
      manifest: muster.yaml
      manifestHash: "cadde332bf0fdcad88030836b20ab9172e224efe4da99fe14fcd6729685a3969"
