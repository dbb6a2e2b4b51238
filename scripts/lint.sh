#!/usr/bin/env bash
# Runs every static check, the quick ones first, and fails if any did.
source scripts/lib.sh

failed=()
check() {
	local name=$1
	shift
	echo "Checking $name"
	"$@" || failed+=("$name")
}

formatted() {
	local files
	files=$(gofmt -s -l .) || return
	[[ -z $files ]] || {
		printf 'Run gofmt -s -w on:\n%s\n' "$files"
		return 1
	}
}

mapfile -t shell_scripts < <(find . -name .git -prune -o -name build -prune -o -name '*.sh' -print)

check gofmt formatted
check shellcheck shellcheck --external-sources .ci/run "${shell_scripts[@]}"
check go.mod go mod tidy -diff
check tools/go.mod go mod tidy -C tools -diff
# A -tags flag replaces the one in GOFLAGS. With only ours in it, the build cache
# would be of no use.
check vet quick_go vet -tags "$BUILD_TAGS,e2e,vm,bench,conformance,faults" ./...
build_tool github.com/golangci/golangci-lint/v2/cmd/golangci-lint
check golangci-lint build/tools/golangci-lint run --build-tags "$BUILD_TAGS,e2e,vm,bench,conformance,faults" ./...

if ((${#failed[@]})); then
	echo "Failed: ${failed[*]}" >&2
	exit 1
fi
