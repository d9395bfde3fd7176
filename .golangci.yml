version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - gocritic
    - gosec
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        - (io.Closer).Close
        - fmt.Fprintf(*text/tabwriter.Writer) # it only buffers
        - fmt.Fprintln(*text/tabwriter.Writer)
        - (net.Conn).Close
        - (*os.File).Close # of files that are only read; writers check it themselves
    gosec:
      excludes:
        - G104 # errcheck covers it
        - G115 # conversions of sizes that a constant bounds
        - G304 # reading the files that a user names is the job
  exclusions:
    rules:
      - path: (_test\.go|internal/testkit/)
        linters: [gosec]
      - path: _test\.go
        linters: [errcheck]
        source: (fmt\.Fprint|w\.Write\(|\.Close\(\)$)

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/botgate/botgate]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
