# What kubeadm needs to make the control plane's certificates, and what the Nodes read when they join.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $SERVER_IP, bindPort: $PORT}
nodeRegistration: {name: lab, criSocket: "unix:///run/containerd/containerd.sock"}
# kubeadm insists on a first token. The lab deletes it at once, so a machine can join only with one from the shim.
bootstrapTokens: [{token: unused.0000000000000000}]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $VERSION
controlPlaneEndpoint: $SERVER_IP:$PORT
certificatesDir: $PKI
encryptionAlgorithm: ECDSA-P256
apiServer: {certSANs: [127.0.0.1]}
proxy: {disabled: true}
dns: {disabled: true}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# The default would be in certificatesDir, which only the host has.
authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}
resolvConf: /run/systemd/resolve/resolv.conf
