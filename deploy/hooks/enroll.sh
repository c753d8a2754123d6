#!/bin/sh
# Enrols this machine by its host name, UUID, serial and MACs. Run it as root.
# It needs only curl, 7.61 or later. Its exit status is curl's, or 22 if the daemon refuses.
# Usage: MUSTER_TOKEN=SECRET enroll.sh https://muster.example.com:7441 ca.crt [IP]
set -eu
sysfs=${SYSFS:-/sys}
export LC_ALL=C # firmware's text may be any bytes

# Only these characters go into the JSON, so no value can break out of its string.
plain() { tr -cd 'A-Za-z0-9.:-'; }

# Prints the serial in a file, escaped for a JSON string. It is compared with the serial
# from an import or from `muster enroll`, so its punctuation must stay. This fails if the
# serial cannot be read, is not ASCII, or is longer than the daemon allows.
read_serial() {
  text=$(tr -d '\000-\037\177' <"$1") || return 1
  [ "${#text}" -le 512 ] || return 1
  [ -z "$(printf %s "$text" | tr -d ' -~')" ] || return 1
  printf '%s\n' "$text" | sed -e 's/^ *//' -e 's/[\\"]/\\&/g'
}

serial=
for file in "$sysfs/class/dmi/id/product_serial" "$sysfs/firmware/devicetree/base/serial-number"; do
  if [ -z "$serial" ] && [ -e "$file" ]; then
    serial=$(read_serial "$file") ||
      echo "warning: $file is unreadable, not ASCII or too long, so this machine enrols without its serial" >&2
  fi
done

uuid=
if [ -e "$sysfs/class/dmi/id/product_uuid" ]; then uuid=$(plain <"$sysfs/class/dmi/id/product_uuid"); fi

macs=
for nic in "$sysfs"/class/net/*; do
  case $(readlink "$nic/device" || true) in *[0-9]-[0-9]*:*) continue ;; esac # on USB, as a BMC's is
  if [ -e "$nic/device" ]; then macs="$macs${macs:+,}\"$(plain <"$nic/address")\""; fi
done

address=${3:+"{\"address\": \"$(printf %s "$3" | plain)\"}"}
hardware="{\"systemUuid\": \"$uuid\", \"serial\": \"$serial\", \"macs\": [$macs]}"
facts="{\"name\": \"$(uname -n | plain)\", \"addresses\": [$address], \"hardware\": $hardware}"

# The token goes on standard input, where other users cannot see it. curl's --fail would
# hide the daemon's reason, so curl appends the three digits of the HTTP status instead.
answer=$(printf 'Authorization: Bearer %s' "$MUSTER_TOKEN" |
  curl --silent --show-error --retry 30 --retry-connrefused --cacert "$2" --header @- \
    --write-out '%{http_code}' --data "$facts" "$1/v1/instances:enroll")
body=${answer%???}
status=${answer#"$body"}
printf %s "$body"
if [ "$status" != 200 ]; then
  echo "error: the machine is not enrolled: $1 answered with HTTP status $status" >&2
  exit 22
fi
