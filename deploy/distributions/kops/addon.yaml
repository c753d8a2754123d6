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
      manifestHash: "c376bc4ad95354fc755a510718f16c80d751e174c6e68a0cc6412fadbf1158f1"
