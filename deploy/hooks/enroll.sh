#!/bin/sh
# Enrols this machine with only curl, by its host name, UUID and MACs. Run it as root.
# Usage: MUSTER_TOKEN=SECRET enroll.sh https://muster.example.com:7441 ca.crt [IP]
set -eu
sysfs=${SYSFS:-/sys}

# Only these characters go into the JSON, so no value can break out of its string.
plain() { tr -cd 'A-Za-z0-9.:-'; }

macs=
for nic in "$sysfs"/class/net/*; do
  case $(readlink "$nic/device" || true) in *[0-9]-[0-9]*:*) continue ;; esac # on USB, as a BMC's is
  if [ -e "$nic/device" ]; then macs="$macs${macs:+,}\"$(plain <"$nic/address")\""; fi
done
uuid=$(plain <"$sysfs/class/dmi/id/product_uuid")
address=${3:+"{\"address\": \"$(printf %s "$3" | plain)\"}"}

# The token goes on standard input, where other users cannot see it.
printf 'Authorization: Bearer %s' "$MUSTER_TOKEN" |
  curl --silent --show-error --fail-with-body --retry 30 --retry-connrefused --cacert "$2" --header @- "$1/v1/instances:enroll" \
    --data "{\"name\": \"$(uname -n | plain)\", \"addresses\": [$address], \"hardware\": {\"systemUuid\": \"$uuid\", \"macs\": [$macs]}}"
