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
      manifestHash: "7bec29360821b5e5abb98675c4524685456e4e5d23265409eb6d3a9168224a82"
