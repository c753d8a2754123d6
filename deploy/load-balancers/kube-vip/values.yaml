# Values for kube-vip's chart. Do not install kube-vip-cloud-provider: muster replaces it.
image:
  # Versions before 0.7 ignore a Service's status. From 1.2 on, each Service
  # that waits for an address holds up all the others for 30 seconds.
  tag: v1.1.2
env:
  vip_arp: "true"
  svc_enable: "true"
  # One elected Node announces every address. With an election for each
  # Service, two Nodes would answer for an address that Services share.
  svc_election: "false"
  vip_leaderelection: "true"
