# Run through `make generate`, which puts the pinned plugins on PATH.
version: v2
inputs:
  - directory: proto
plugins:
  - local: protoc-gen-go
    out: proto
    opt: paths=source_relative
  - local: protoc-gen-go-grpc
    out: proto
    opt: paths=source_relative
  - local: protoc-gen-openapiv2
    out: proto
    strategy: all
    opt:
      - grpc_api_configuration=proto/muster/v1/http.yaml
      - openapi_configuration=proto/muster/v1/openapi.yaml
      - allow_patch_feature=false # or a PATCH would not show updateMask
      - allow_merge=true
      - merge_file_name=muster/v1/muster
  # Records are decoded, copied, compared and sent for every request, so they get code that needs no reflection.
  - local: protoc-gen-go-vtproto
    out: proto
    opt: [paths=source_relative, features=size+marshal+unmarshal_unsafe+clone+equal]
    types:
      - muster.v1.ResolveNodeResponse
      - muster.v1.ListInstancesResponse
      - muster.v1.ImportInstancesRequest
      - muster.v1.ImportInstancesResponse
