# Values for MetalLB's chart. Its controller then only checks the configuration,
# so muster is the one program that gives out addresses.
controller:
  webhookMode: onlywebhook
