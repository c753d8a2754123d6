# kubeadm join --config join.yaml. For kubeadm 1.31 and later.
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
nodeRegistration:
  kubeletExtraArgs:
    - {name: cloud-provider, value: external}
discovery:
  bootstrapToken: # yours are in: kubeadm token create --print-join-command
    apiServerEndpoint: cp.example.com:6443
    token: abcdef.0123456789abcdef
    caCertHashes: ["sha256:0000000000000000000000000000000000000000000000000000000000000000"]
