# shellcheck shell=bash
# Shared by the scripts that make runs, in the repository's root.
set -euo pipefail
: "${BUILD_TAGS:?run this script through make, which sets the Go flags}"

# shellcheck disable=SC2034 # for the scripts that source this
release_suffix=knarr1

module_version() {
	go list -m -f '{{.Version}}' "$1"
}

# containerd_stamp prints the linker flag for the daemon, ctr and the shim.
containerd_stamp() {
	local module=github.com/containerd/containerd/v2
	echo "-X $module/version.Version=$(module_version $module)"
}

# build_tool builds a package of the tools module into build/tools.
build_tool() {
	go build -C tools -ldflags '-s -w' -o ../build/tools/ "$1"
}

# source_epoch prints the commit's time. A source archive has no history.
source_epoch() {
	if [[ -n ${SOURCE_DATE_EPOCH:-} ]]; then
		echo "$SOURCE_DATE_EPOCH"
	elif [[ -e .git ]]; then
		git log -1 --no-show-signature --format=%ct
	else
		echo 0
	fi
}
