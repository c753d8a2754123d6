# yaml-language-server: $schema=../../../docs/reference/manifest.schema.json
kind: Subnet
name: fra-a
cidr: 192.0.2.0/24
gateway: 192.0.2.254
dns: [192.0.2.253]
---
kind: AddressPool
name: public
ranges: [198.51.100.128/26]
clusters: [prod]
hold: 2h
