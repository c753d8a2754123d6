# Merge this into your BGPConfiguration, with the same ranges as muster's address pools.
# Create no IPPool whose allowedUses has LoadBalancer.
apiVersion: projectcalico.org/v3
kind: BGPConfiguration
metadata:
  name: default
spec:
  serviceLoadBalancerIPs:
    - cidr: 192.0.2.128/26
  # Without this, every Node advertises the whole range, and so draws the traffic of the other
  # clusters that share it. It needs Calico 3.31; before that, give each cluster a pool of its own.
  serviceLoadBalancerAggregation: Disabled
