# shellcheck shell=bash
# Shared by the scripts that make runs, in the repository's root.
set -euo pipefail
: "${BUILD_TAGS:?run this script through make, which sets the Go flags}"

# shellcheck disable=SC2034 # for the scripts that source this
release_suffix=knarr2

# quick_go is go with less garbage collection in the compiler and vet. Not for running tests, which would inherit it.
quick_go() {
	GOGC=${GOGC:-400} go "$@"
}

module_version() {
	go list -m -f '{{.Version}}' "$1"
}

# containerd_stamp prints the linker flag for the daemon, ctr and the shim.
containerd_stamp() {
	local module=github.com/containerd/containerd/v2
	echo "-X $module/version.Version=$(module_version $module)"
}

# kubernetes_stamp VERSION [NAME=VALUE...] prints the linker flags for upstream's version variables.
kubernetes_stamp() {
	local major minor package setting
	IFS=. read -r major minor _ <<<"${1#v}"
	for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
		for setting in "gitVersion=$1" "gitMajor=$major" "gitMinor=$minor" "${@:2}"; do
			printf ' -X %s' "$package.$setting"
		done
	done
}

# build_tool builds a package of the tools module into build/tools.
build_tool() {
	quick_go build -C tools -ldflags '-s -w' -o ../build/tools/ "$1"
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

# release_for_tests makes one, unless that of this binary is there.
release_for_tests() {
	export KNARR_TEST_DIST=$PWD/build/dist
	local stamp
	stamp=$(cat bin/knarr scripts/release.sh packaging/* | sha256sum)
	[[ $stamp == "$(cat build/dist.stamp 2>/dev/null)" ]] && return
	ARCH='' RELEASE_URL='' SIGNING_KEY='' PUBLIC_KEY='' scripts/release.sh build/dist
	echo "$stamp" >build/dist.stamp
}
