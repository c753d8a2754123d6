# Cilium elects a Node for each Service, so Services must not share an address in this mode.
# For BGP, advertise LoadBalancerIP instead, without aggregation.
apiVersion: cilium.io/v2alpha1
kind: CiliumL2AnnouncementPolicy
metadata:
  name: muster
spec:
  loadBalancerIPs: true
