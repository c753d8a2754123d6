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
      manifestHash: "d57733e2b7eb4841e5958dd7d7d27ac7e1ef33de3bb86877e8252acf6ac59eb4"
