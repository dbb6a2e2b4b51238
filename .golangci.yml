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
    # internal/base/atomicfile, which checks them all.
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
        # The layers of docs/architecture.md, from the top. Each may import itself and the layers below it.
        commands:
          files: [$all, "!${base-path}/main.go", "!${base-path}/cmd/**"]
          deny:
            - {pkg: knarr/cmd, desc: &layers "imports run down the layers of docs/architecture.md"}
            - {pkg: github.com/urfave/cli, desc: "only the commands parse flags and print help"}
        daemon:
          files: ["${base-path}/internal/daemon/**"]
          deny:
            - {pkg: knarr/internal/admin, desc: *layers}
        deploy:
          files: ["${base-path}/pkg/deploy/**"]
          deny:
            - {pkg: knarr/internal/admin, desc: *layers}
            - {pkg: knarr/internal/daemon, desc: *layers}
            - {pkg: knarr/pkg/cluster, desc: *layers}
        cluster:
          files: ["${base-path}/pkg/cluster/**"]
          deny:
            - {pkg: knarr/internal/admin, desc: *layers}
            - {pkg: knarr/internal/daemon, desc: *layers}
            - {pkg: knarr/pkg/deploy, desc: *layers}
        addon:
          files: ["${base-path}/internal/addon/**"]
          deny:
            - {pkg: knarr/internal/admin, desc: *layers}
            - {pkg: knarr/internal/daemon, desc: *layers}
            - {pkg: knarr/pkg/deploy, desc: *layers}
            - {pkg: knarr/pkg/cluster, desc: *layers}
            - {pkg: knarr/internal/controlplane, desc: *layers}
            - {pkg: knarr/internal/node, desc: *layers}
            - {pkg: knarr/internal/upstream, desc: *layers}
        controlplane:
          files: ["${base-path}/internal/controlplane/**"]
          deny:
            - {pkg: knarr/internal/admin, desc: *layers}
            - {pkg: knarr/internal/daemon, desc: *layers}
            - {pkg: knarr/pkg/deploy, desc: *layers}
            - {pkg: knarr/pkg/cluster, desc: *layers}
            - {pkg: knarr/internal/addon, desc: *layers}
            - {pkg: knarr/internal/node, desc: *layers}
            - {pkg: knarr/internal/upstream, desc: *layers}
        node:
          files: ["${base-path}/internal/node/**"]
          deny:
            - {pkg: knarr/internal/admin, desc: *layers}
            - {pkg: knarr/internal/daemon, desc: *layers}
            - {pkg: knarr/pkg/deploy, desc: *layers}
            - {pkg: knarr/pkg/cluster, desc: *layers}
            - {pkg: knarr/internal/addon, desc: *layers}
            - {pkg: knarr/internal/controlplane, desc: *layers}
            - {pkg: knarr/internal/upstream, desc: *layers}
        upstream:
          files: ["${base-path}/internal/upstream/**"]
          deny:
            - {pkg: knarr/internal/admin, desc: *layers}
            - {pkg: knarr/internal/daemon, desc: *layers}
            - {pkg: knarr/pkg/deploy, desc: *layers}
            - {pkg: knarr/pkg/cluster, desc: *layers}
            - {pkg: knarr/internal/addon, desc: *layers}
            - {pkg: knarr/internal/controlplane, desc: *layers}
            - {pkg: knarr/internal/node, desc: *layers}
        store:
          files: ["${base-path}/internal/store/**"]
          deny:
            - {pkg: knarr/internal/admin, desc: *layers}
            - {pkg: knarr/internal/daemon, desc: *layers}
            - {pkg: knarr/pkg/deploy, desc: *layers}
            - {pkg: knarr/pkg/cluster, desc: *layers}
            - {pkg: knarr/internal/addon, desc: *layers}
            - {pkg: knarr/internal/controlplane, desc: *layers}
            - {pkg: knarr/internal/node, desc: *layers}
            - {pkg: knarr/internal/upstream, desc: *layers}
        options:
          files: ["${base-path}/internal/options/**"]
          deny:
            - {pkg: knarr/internal/admin, desc: *layers}
            - {pkg: knarr/internal/daemon, desc: *layers}
            - {pkg: knarr/pkg/deploy, desc: *layers}
            - {pkg: knarr/pkg/cluster, desc: *layers}
            - {pkg: knarr/internal/addon, desc: *layers}
            - {pkg: knarr/internal/controlplane, desc: *layers}
            - {pkg: knarr/internal/node, desc: *layers}
            - {pkg: knarr/internal/upstream, desc: *layers}
            - {pkg: knarr/internal/store, desc: *layers}
        protocol:
          files: ["${base-path}/internal/protocol/**"]
          deny:
            - {pkg: knarr/internal/admin, desc: *layers}
            - {pkg: knarr/internal/daemon, desc: *layers}
            - {pkg: knarr/pkg/deploy, desc: *layers}
            - {pkg: knarr/pkg/cluster, desc: *layers}
            - {pkg: knarr/internal/addon, desc: *layers}
            - {pkg: knarr/internal/controlplane, desc: *layers}
            - {pkg: knarr/internal/node, desc: *layers}
            - {pkg: knarr/internal/upstream, desc: *layers}
            - {pkg: knarr/internal/store, desc: *layers}
            - {pkg: knarr/internal/options, desc: *layers}
        release:
          files: ["${base-path}/internal/release/**"]
          list-mode: lax
          allow: [knarr/internal/release, knarr/internal/host, knarr/internal/base, knarr/pkg/apis, knarr/pkg/daemons]
          deny: [{pkg: knarr/, desc: *layers}]
        host:
          files: ["${base-path}/internal/host/**"]
          list-mode: lax
          allow: [knarr/internal/host, knarr/internal/base, knarr/pkg/apis, knarr/pkg/daemons]
          deny: [{pkg: knarr/, desc: *layers}]
        base:
          files: ["${base-path}/internal/base/**"]
          list-mode: lax
          allow: [knarr/internal/base, knarr/pkg/apis, knarr/pkg/daemons]
          deny: [{pkg: knarr/, desc: *layers}]
        data:
          files: ["${base-path}/pkg/apis/**", "${base-path}/pkg/daemons/**"]
          list-mode: lax
          allow: [knarr/pkg/apis, knarr/pkg/daemons]
          deny: [{pkg: knarr/, desc: *layers}]
        product:
          files: [$all, "!$test", "!${base-path}/test/**"]
          deny:
            - pkg: knarr/test/
              desc: test code must not end up in the binary
