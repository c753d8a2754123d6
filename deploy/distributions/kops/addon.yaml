# A channel for the Cluster's spec.addons. Put muster.yaml beside it.
kind: Addons
metadata:
  name: muster
spec:
  addons:
    - name: muster-ccm
      selector:
        app.kubernetes.io/part-of: muster
      manifest: muster.yaml
