# kubeadm init --config init.yaml, or merge it into your own. For kubeadm 1.31 and later.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration:
  kubeletExtraArgs:
    - {name: cloud-provider, value: external}
