# Merge into each worker, and each controller+worker, of k0sctl.yaml. Without k0sctl:
# k0s install worker --enable-cloud-provider
spec:
  hosts:
    - role: worker
      installFlags:
        - --enable-cloud-provider
