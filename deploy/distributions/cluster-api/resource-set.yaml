# Applies muster to each Cluster of this namespace that has the label.
# Before Cluster API 1.11, the version is v1beta1.
apiVersion: addons.cluster.x-k8s.io/v1beta2
kind: ClusterResourceSet
metadata:
  name: muster
spec:
  strategy: Reconcile
  clusterSelector:
    matchLabels:
      muster.internal/cluster: prod
  resources:
    - {kind: Secret, name: muster-prod}
