# A change of these flags recompiles all of Kubernetes, so every target shares them.
export BUILD_TAGS := netgo,osusergo,seccomp,no_btrfs,no_devmapper,no_zfs,sqlite_omit_load_extension,sqlite_dbstat,urfave_cli_no_docs,grpcnotrace,kustomize_disable_go_plugin_support
# Go fetches this release when the installed one differs; `make GOTOOLCHAIN=local` does not.
export GOTOOLCHAIN := go1.26.11
export CGO_ENABLED := 1
export GOFLAGS := -buildvcs=false -trimpath -tags=$(BUILD_TAGS)

# $(value) keeps make from expanding a $ in a regular expression or an address.
override RUN := $(value RUN)
override RELEASE_URL := $(value RELEASE_URL)
override FOCUS := $(value FOCUS)
export RUN RELEASE_URL FOCUS

.PHONY: build release run demo test test-unit test-e2e test-sample test-vm test-faults test-release conformance shard shard-summary fuzz vulncheck bench lint clean help
.NOTPARALLEL:

build: ## Build bin/knarr
	@scripts/setup.sh build
	@scripts/build.sh

release: ## Write dist/; ARCH=arm64 cross-builds, RELEASE_URL=... is where it will be served, SIGNING_KEY=FILE signs it
	@scripts/setup.sh build
	@scripts/release.sh dist

run: build ## Run a server on this host; ARGS='...' passes flags
	@scripts/setup.sh run
	scripts/as-root.sh bin/knarr server $(ARGS)

demo: build ## Open a shell on a throwaway cluster, in namespaces
	@scripts/setup.sh test
	@go build -o build/demo ./test/demo
	@KNARR_TEST_BINARY='$(CURDIR)/bin/knarr' scripts/as-root.sh build/demo

test: test-unit test-e2e test-sample ## Run the unit, end-to-end and sampled conformance tests; RUN=regex narrows them

test-unit: ## Run the unit tests
	@scripts/setup.sh unit
	@scripts/test.sh unit

test-e2e: build ## Run the end-to-end tests, as root, in namespaces
	@scripts/setup.sh test
	@scripts/test.sh e2e

test-sample: build ## Run a sample of Kubernetes' conformance specs
	@scripts/setup.sh test
	@scripts/test.sh sample

conformance: build ## Run Kubernetes' conformance and NetworkPolicy specs; FOCUS=regex narrows them
	@scripts/setup.sh test
	@scripts/test.sh conformance

test-faults: build ## Run the kills, power cuts, partitions and bad disks; SEED=number repeats a run
	@scripts/setup.sh test
	@scripts/setup.sh vm
	@scripts/test.sh faults

shard: ## Run the part NAME of the long suites, and keep its results in build/results
	@go run ./test/shards run '$(NAME)'

shard-summary: ## Sum those results; fails unless all shards have passed on one commit
	@go run ./test/shards sum

fuzz: ## Fuzz the parsers; TIME=30s for each, RUN=regex narrows them
	@scripts/setup.sh build
	@scripts/fuzz.sh

vulncheck: ## List the known vulnerabilities in the packages that knarr uses
	@scripts/setup.sh build
	@scripts/vulncheck.sh

test-vm: build ## Run the tests that need a virtual machine; not part of test
	@scripts/setup.sh vm
	@scripts/test.sh vm

test-release: ## Check that releases are reproducible and that arm64's runs; not part of test
	@scripts/setup.sh build
	@scripts/setup.sh emulate
	@scripts/setup.sh sign
	@scripts/test-release.sh

bench: build ## Measure knarr beside stock Kubernetes, into docs/performance.md; RUN=regex narrows it
	@scripts/setup.sh test
	@scripts/bench.sh

lint: ## Check formatting, go.mod, Go code, imports and shell scripts
	@scripts/setup.sh lint
	@scripts/lint.sh

clean: ## Remove all that the build made
	rm -rf bin build dist
	find internal/release/payload/files -type f ! -name README -delete

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-13s %s\n", $$1, $$2 }' Makefile
