# MetalLB announces only the addresses of its own pools. Give this one the same
# ranges as muster's address pools, with both families together.
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata:
  name: muster
  namespace: metallb-system
spec:
  addresses:
    - 192.0.2.128/26
  autoAssign: false
---
# For BGP, use a BGPAdvertisement instead, without aggregationLength: an aggregate
# would draw the traffic of the other clusters that share the pool.
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata:
  name: muster
  namespace: metallb-system
spec:
  ipAddressPools: [muster]
