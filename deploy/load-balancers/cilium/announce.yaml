# For BGP, advertise LoadBalancerIP instead, without aggregation.
apiVersion: cilium.io/v2alpha1
kind: CiliumL2AnnouncementPolicy
metadata:
  name: muster
spec:
  loadBalancerIPs: true
