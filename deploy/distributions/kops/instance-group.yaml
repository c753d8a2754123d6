# Merge into every InstanceGroup.
spec:
  kubelet:
    cloudProvider: external
