# The protos that are not part of the API. Each one's Go code goes beside it.
version: v2
inputs:
  - directory: internal/fleet/address/stored
  - directory: internal/fleet/pool/stored
  - directory: shim/internal/autoscaler/externalgrpc
plugins:
  - local: protoc-gen-go
    out: .
    opt: module=github.com/muster-ccm/muster
  - local: protoc-gen-go-grpc
    out: .
    opt: module=github.com/muster-ccm/muster
