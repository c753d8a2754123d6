# Values for kube-vip's chart. It needs kube-vip 0.7 or later, since earlier versions
# ignore a Service's status. Do not install kube-vip-cloud-provider: muster replaces it.
env:
  vip_arp: "true"
  svc_enable: "true"
  svc_election: "true"
