version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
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
    gocritic:
      disabled-checks: [ifElseChain, appendAssign]
    usestdlibvars:
      http-method: false
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
