version: v2
modules:
  - path: proto
  # These are not part of the API.
  - path: internal/fleet/address/stored
    lint: {use: [FIELD_LOWER_SNAKE_CASE]}
  - path: internal/fleet/pool/stored
    lint: {use: [FIELD_LOWER_SNAKE_CASE]}
  - path: shim/internal/autoscaler/externalgrpc
    lint: {use: [FIELD_LOWER_SNAKE_CASE]}
lint:
  use:
    - STANDARD
  # The API follows Google's AIPs where they and buf disagree: methods return
  # the resource, and a nested enum's values are bare ("ACTIVE").
  except:
    - ENUM_VALUE_PREFIX
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use:
    - FILE
