# yaml-language-server: $schema=../../../../docs/reference/manifest.schema.json
kind: BootProfile
name: worker
template: true
generateNetworkConfig: true
userDataFile: worker.user-data
