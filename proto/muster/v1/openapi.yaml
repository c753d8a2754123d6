openapiOptions:
  file:
    - file: muster/v1/instance.proto
      option:
        info:
          title: muster
          description: The machine inventory behind a Kubernetes cloud provider for your own hardware.
          version: v1
          license:
            name: Apache-2.0
