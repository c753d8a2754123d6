# The .deb and .rpm. scripts/dist sets the variables.
name: muster
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The muster authors
license: Apache-2.0
description: |
  Machine inventory for a Kubernetes cloud provider on your own hardware
  The daemon and its command-line client.
contents:
  - {src: "${BINARY}", dst: /usr/bin/muster, expand: true, file_info: {mode: 0755}}
  - {src: deploy/package/muster.yaml, dst: /etc/muster/muster.yaml, type: config|noreplace, file_info: {mode: 0644}}
  - {src: deploy/systemd/*, dst: /usr/lib/systemd/system/, file_info: {mode: 0644}}
  - {src: LICENSE, dst: /usr/share/doc/muster/copyright, file_info: {mode: 0644}}
scripts:
  postinstall: deploy/package/postinstall
  preremove: deploy/package/preremove
overrides:
  deb: {depends: [passwd]}
  rpm: {depends: [/usr/sbin/useradd]}
