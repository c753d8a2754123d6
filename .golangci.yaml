version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard: # the direction of imports
      rules:
        # These may use only the API and the helpers.
        base:
          list-mode: lax
          files: ["${base-path}/internal/api/**", "${base-path}/internal/text/**", "${base-path}/internal/version/**", "${base-path}/internal/discover/**", "${base-path}/internal/bmc/**", "${base-path}/internal/nodeplan/**", "${base-path}/client/**", "!$test"]
          deny: [{pkg: github.com/muster-ccm/muster/, desc: see docs/architecture.md}]
          allow:
            - github.com/muster-ccm/muster/proto/
            - github.com/muster-ccm/muster/internal/api/
            - github.com/muster-ccm/muster/internal/text/
            - github.com/muster-ccm/muster/internal/cores
        # A store knows nothing of what it holds.
        store:
          list-mode: lax
          files: ["${base-path}/store/**", "!$test"]
          deny: [{pkg: github.com/muster-ccm/muster/, desc: see docs/architecture.md}]
          allow:
            - github.com/muster-ccm/muster/store$
        # The ledger and its tables know no resource.
        state:
          list-mode: lax
          files: ["${base-path}/internal/state/**", "!$test"]
          deny: [{pkg: github.com/muster-ccm/muster/, desc: see docs/architecture.md}]
          allow:
            - github.com/muster-ccm/muster/proto/
            - github.com/muster-ccm/muster/internal/api/
            - github.com/muster-ccm/muster/internal/text/
            - github.com/muster-ccm/muster/internal/cores
            - github.com/muster-ccm/muster/store$
            - github.com/muster-ccm/muster/internal/state/
        # Tokens and certificates know no machine.
        access:
          list-mode: lax
          files: ["${base-path}/internal/access/**", "!$test"]
          deny: [{pkg: github.com/muster-ccm/muster/, desc: see docs/architecture.md}]
          allow:
            - github.com/muster-ccm/muster/proto/
            - github.com/muster-ccm/muster/internal/api/
            - github.com/muster-ccm/muster/internal/text/
            - github.com/muster-ccm/muster/internal/cores
            - github.com/muster-ccm/muster/client
            - github.com/muster-ccm/muster/store$
            - github.com/muster-ccm/muster/internal/state/
            - github.com/muster-ccm/muster/internal/access/
        # The record's own rules are pure.
        record:
          list-mode: lax
          files: ["${base-path}/internal/fleet/record/**", "${base-path}/internal/fleet/fields/**", "!$test"]
          deny: [{pkg: github.com/muster-ccm/muster/, desc: see docs/architecture.md}]
          allow:
            - github.com/muster-ccm/muster/proto/
            - github.com/muster-ccm/muster/internal/api/
            - github.com/muster-ccm/muster/internal/text/
            - github.com/muster-ccm/muster/internal/cores
            - github.com/muster-ccm/muster/internal/bmc
        # The inventory knows nothing of what is built on it.
        inventory:
          list-mode: lax
          files: ["${base-path}/internal/fleet/inventory/**", "!$test"]
          deny: [{pkg: github.com/muster-ccm/muster/, desc: see docs/architecture.md}]
          allow:
            - github.com/muster-ccm/muster/proto/
            - github.com/muster-ccm/muster/internal/api/
            - github.com/muster-ccm/muster/internal/text/
            - github.com/muster-ccm/muster/internal/cores
            - github.com/muster-ccm/muster/store$
            - github.com/muster-ccm/muster/internal/state/
            - github.com/muster-ccm/muster/internal/fleet/record
            - github.com/muster-ccm/muster/internal/fleet/fields
        # The rules know no protocol.
        fleet:
          list-mode: lax
          files: ["${base-path}/internal/fleet/**", "!$test"]
          deny: [{pkg: github.com/muster-ccm/muster/, desc: see docs/architecture.md}]
          allow:
            - github.com/muster-ccm/muster/proto/
            - github.com/muster-ccm/muster/internal/api/
            - github.com/muster-ccm/muster/internal/text/
            - github.com/muster-ccm/muster/internal/cores
            - github.com/muster-ccm/muster/store$
            - github.com/muster-ccm/muster/internal/state/
            - github.com/muster-ccm/muster/internal/access/
            - github.com/muster-ccm/muster/internal/bmc
            - github.com/muster-ccm/muster/internal/fleet/
        # Readers of users' files know no daemon.
        files:
          list-mode: lax
          files: ["${base-path}/internal/importer/**", "${base-path}/internal/netbox/**", "${base-path}/internal/serviceplan/**", "${base-path}/internal/cloudconfig/**", "!$test"]
          deny: [{pkg: github.com/muster-ccm/muster/, desc: see docs/architecture.md}]
          allow:
            - github.com/muster-ccm/muster/proto/
            - github.com/muster-ccm/muster/internal/api/
            - github.com/muster-ccm/muster/internal/text/
            - github.com/muster-ccm/muster/internal/cores
            - github.com/muster-ccm/muster/client
            - github.com/muster-ccm/muster/internal/nodeplan
            - github.com/muster-ccm/muster/internal/serviceplan
            - github.com/muster-ccm/muster/internal/fleet/fields
            - github.com/muster-ccm/muster/internal/bmc
            - github.com/muster-ccm/muster/internal/importer
        # The daemon knows neither the CLI nor the shim.
        server:
          list-mode: lax
          files: ["${base-path}/server/**", "!$test"]
          deny: [{pkg: github.com/muster-ccm/muster/, desc: see docs/architecture.md}]
          allow:
            - github.com/muster-ccm/muster/proto/
            - github.com/muster-ccm/muster/internal/api/
            - github.com/muster-ccm/muster/internal/text/
            - github.com/muster-ccm/muster/internal/cores
            - github.com/muster-ccm/muster/client
            - github.com/muster-ccm/muster/store$
            - github.com/muster-ccm/muster/internal/state/
            - github.com/muster-ccm/muster/internal/access/
            - github.com/muster-ccm/muster/internal/bmc
            - github.com/muster-ccm/muster/internal/fleet/
            - github.com/muster-ccm/muster/internal/version
            - github.com/muster-ccm/muster/internal/importer
            - github.com/muster-ccm/muster/server/internal/
        # The shim reaches the inventory only through the client.
        shim:
          list-mode: lax
          files: ["${base-path}/shim/**", "!$test"]
          deny: [{pkg: github.com/muster-ccm/muster/, desc: see docs/architecture.md}]
          allow:
            - github.com/muster-ccm/muster/proto/
            - github.com/muster-ccm/muster/internal/api/
            - github.com/muster-ccm/muster/internal/text/
            - github.com/muster-ccm/muster/internal/cores
            - github.com/muster-ccm/muster/client
            - github.com/muster-ccm/muster/internal/nodeplan
            - github.com/muster-ccm/muster/internal/serviceplan
            - github.com/muster-ccm/muster/internal/cloudconfig
            - github.com/muster-ccm/muster/internal/version
            - github.com/muster-ccm/muster/shim/internal/
        # The provider reaches the inventory only through the client.
        terraform:
          list-mode: lax
          files: ["${base-path}/internal/terraform/**", "!$test"]
          deny: [{pkg: github.com/muster-ccm/muster/, desc: see docs/architecture.md}]
          allow:
            - github.com/muster-ccm/muster/proto/
            - github.com/muster-ccm/muster/internal/api/
            - github.com/muster-ccm/muster/internal/text/
            - github.com/muster-ccm/muster/client
            - github.com/muster-ccm/muster/internal/version
            - github.com/muster-ccm/muster/internal/cli/settings
            - github.com/muster-ccm/muster/internal/terraform/
        # The CLI calls a daemon, and never runs one.
        cli:
          list-mode: lax
          files: ["${base-path}/internal/cli/**", "!$test"]
          deny: [{pkg: github.com/muster-ccm/muster/server}, {pkg: github.com/muster-ccm/muster/shim}, {pkg: github.com/muster-ccm/muster/internal/daemon}]
        # client-go would make muster several times larger.
        no-client-go:
          list-mode: lax
          files: ["$all", "!$test", "!${base-path}/shim/**", "!${base-path}/cmd/muster-ccm/**", "!${base-path}/test/**", "!${base-path}/internal/testing/**"]
          deny: [{pkg: k8s.io/client-go}, {pkg: github.com/muster-ccm/muster/shim}, {pkg: github.com/muster-ccm/muster/internal/testing}]
    forbidigo:
      analyze-types: true
      forbid:
        - {pattern: '^inventory\.Write$', msg: every write of a record passes the guard in internal/fleet/edit}
    gocritic:
      disabled-checks: [ifElseChain, appendAssign]
    usestdlibvars:
      http-method: false
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path: ^internal/fleet/edit/commit\.go$}
formatters:
  enable: [gofmt]
