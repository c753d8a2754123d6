# Settings for `muster serve`. Each of its flags is a key here: --tls-san is tlsSan.
# The user muster must be able to read the files that they name.
dataDir: /var/lib/muster

# grpcListen: :7440
# httpListen: :7441
# bmcCredentials: /etc/muster/bmc.yaml
# tlsSan: [muster.example.com]
