# yaml-language-server: $schema=../../../../docs/reference/manifest.schema.json
kind: Machine
name: r20-n01
cluster: prod
zone: fra-a
rack: r20
bootProfile: worker
addresses:
  - address: 192.0.2.21
hardware:
  serial: "0012345"
  macs: ["00:00:5e:00:53:21"]
---
kind: Machine
name: r20-n02
cluster: prod
zone: fra-a
rack: r20
bootProfile: worker
pool: batch
addresses:
  - address: 192.0.2.22
hardware:
  macs: ["00:00:5e:00:53:22"]
---
kind: MachinePool
name: batch
cluster: prod
bootTimeout: 15m
