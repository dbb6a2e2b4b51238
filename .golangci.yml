# Run this with `make lint`, which passes the build tags.
version: "2"

run:
  allow-serial-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable: [depguard, errorlint, gochecknoglobals, misspell, revive, unconvert]
  # `make lint` runs go vet itself, whose results the Go build cache keeps.
  disable: [govet]

  exclusions:
    # Unchecked Close, Remove and printing. Files are written through
    # internal/atomicfile, which checks them all.
    presets: [std-error-handling]

  settings:
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{allow-types-before: "*testing.T,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: early-return
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
          arguments: [disable-stuttering-check]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: redefines-builtin-id
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: unused-parameter
        - name: var-declaration

    # A package ending in $ is matched exactly; any other is a prefix.
    depguard:
      rules:
        kubernetes:
          files: [$all, "!${base-path}/internal/upstream/**", "!${base-path}/test/**"]
          deny:
            - pkg: k8s.io/kubernetes/
              desc: only internal/upstream may, so that the rest compiles and tests in seconds
        node:
          files: ["${base-path}/internal/node/**"]
          deny:
            - {pkg: knarr/internal/controlplane, desc: &node "a node reaches the control plane only over the network, even on a server"}
            - {pkg: knarr/pkg/cluster, desc: *node}
            - {pkg: knarr/internal/cluster/, desc: *node}
            - {pkg: knarr/pkg/deploy, desc: *node}
        control-plane:
          files: ["${base-path}/internal/controlplane/**"]
          deny:
            - {pkg: knarr/internal/node$, desc: &control "the control plane must work without a node beside it"}
            - {pkg: knarr/internal/node/, desc: *control}
        commands-and-wiring:
          files: [$all, "!${base-path}/main.go", "!${base-path}/cmd/**", "!${base-path}/internal/launch/**"]
          deny:
            - pkg: knarr/cmd/
              desc: commands turn flags into configuration; everything below takes the configuration
            - {pkg: knarr/internal/launch$, desc: &wiring "wiring imports the features, so only main.go and cmd may import it"}
            - {pkg: knarr/internal/launch/, desc: *wiring}
            - {pkg: knarr/internal/child$, desc: *wiring}
            - {pkg: knarr/internal/child/, desc: *wiring}
        config:
          files: ["${base-path}/pkg/daemons/config/**"]
          list-mode: lax
          # For the package's external tests.
          allow: [knarr/pkg/daemons/config$]
          deny:
            - pkg: knarr/
              desc: everything imports the configuration, so it imports nothing of ours
        product:
          files: [$all, "!$test", "!${base-path}/test/**"]
          deny:
            - pkg: knarr/test/
              desc: test code must not end up in the binary
