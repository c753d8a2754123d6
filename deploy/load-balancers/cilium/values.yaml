# Values for Cilium's chart. Create no CiliumLoadBalancerIPPool.
kubeProxyReplacement: true
l2announcements:
  enabled: true
# This keeps Cilium's own allocator away from Services without a class.
defaultLBServiceIPAM: none
