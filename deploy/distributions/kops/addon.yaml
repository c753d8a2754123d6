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
      manifestHash: "688d5bef88b60728be3838b8ca3f91c43f9246bd2793e8516c66bd8c0bfa9b38"
