# The merged document takes its options from the first file in alphabetical order.
openapiOptions:
  file:
    - file: muster/v1/backup.proto
      option:
        info:
          title: muster
          description: The machine inventory behind a Kubernetes cloud provider for your own hardware.
          version: v1
          license:
            name: Apache-2.0
        schemes: [HTTPS]
        securityDefinitions:
          security:
            token:
              type: TYPE_API_KEY
              in: IN_HEADER
              name: Authorization
              description: Bearer SECRET
        security:
          - securityRequirement:
              token: {}
