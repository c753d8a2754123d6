apiVersion: v2
name: muster
description: A Kubernetes cloud provider for your own hardware
type: application
# The Makefile takes the release's version from here.
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.24.0-0"
keywords: [cloud-controller-manager, bare-metal, on-prem]
