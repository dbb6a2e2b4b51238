#!/usr/bin/env bash
# Runs the unit, the end-to-end or the virtual machine's tests. RUN narrows them.
source scripts/lib.sh

# `make lint` vets; doing it here too would analyse all of Kubernetes again.
flags=(-vet=off -run "${RUN:-}")

# unpack_packages DIR PACKAGE... is for lab hosts. Installed, the packages would
# displace the machine's init scripts or start services on it.
unpack_packages() {
	local dir=$1 as_root=$PWD/scripts/as-root.sh
	shift
	[[ -d $dir ]] && return
	mkdir -p "$dir.new"
	(
		cd "$dir.new"
		download=(apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@")
		"${download[@]}" 2>/dev/null || { "$as_root" apt-get -qq update && "${download[@]}"; }
		for deb in *.deb; do dpkg -x "$deb" root; done
	)
	mv "$dir.new/root" "$dir"
	rm -r "$dir.new"
}

# unpack_service NAME PACKAGE... adds the libraries that this machine lacks for them.
unpack_service() {
	local dir=$KNARR_TEST_SERVICES/$1 libraries
	shift
	[[ -d $dir ]] && return
	mapfile -t libraries < <(apt-get -s install --no-install-recommends "$@" | awk '$1 == "Inst" && $2 ~ /^lib/ && $2 !~ /perl|llvm|z3/ && $3 !~ /^\[/ { print $2 }')
	unpack_packages "$dir" "$@" "${libraries[@]}"
}

prepare_services() {
	export KNARR_TEST_SERVICES=$PWD/build/services
	local postgresql
	postgresql=$(apt-cache depends postgresql | grep -om1 'postgresql-[0-9]\+')
	unpack_service postgresql "$postgresql" "${postgresql/-/-client-}"
	unpack_service mariadb mariadb-server mariadb-server-core mariadb-client-core
	unpack_service etcd etcd-server etcd-client
	# Debian has no small S3 server.
	[[ -d $KNARR_TEST_SERVICES/s3/usr/bin ]] || GOBIN=$KNARR_TEST_SERVICES/s3/usr/bin go install github.com/versity/versitygw/cmd/versitygw@v1.8.0
}

case ${1:-} in
unit)
	format=pkgname
	flags+=(./...)
	;;
e2e)
	format=testname
	release_for_tests
	export KNARR_TEST_OPENRC=$PWD/build/openrc KNARR_TEST_REGISTRY=$PWD/build/registry
	unpack_packages "$KNARR_TEST_OPENRC" openrc libeinfo1 librc1
	unpack_packages "$KNARR_TEST_REGISTRY" docker-registry
	prepare_services
	export KNARR_TEST_BINARY=$PWD/bin/knarr
	# Any password prompt comes now, not in the middle of the output.
	scripts/as-root.sh true
	flags+=(-tags "$BUILD_TAGS,e2e" -exec "'$PWD/scripts/as-root.sh'" -p 1 -parallel 2 -count=1 -timeout 45m ./test/e2e/...)
	;;
vm)
	# A test takes minutes, so show its steps.
	format=standard-verbose
	release_for_tests
	KNARR_TEST_VM_IMAGE=$(scripts/vm-image.sh)
	export KNARR_TEST_VM_IMAGE KNARR_TEST_BINARY=$PWD/bin/knarr
	# Under emulation a start alone takes a minute or two.
	export KNARR_TEST_PATIENCE=${KNARR_TEST_PATIENCE:-8m}
	flags+=(-tags "$BUILD_TAGS,vm" -count=1 -timeout 2h ./test/vm/...)
	;;
*)
	echo "usage: $0 unit|e2e|vm" >&2
	exit 2
	;;
esac

build_tool gotest.tools/gotestsum
events=$(mktemp)
trap 'rm -f "$events"' EXIT
# gotestsum ends with a list of the skipped and the failed tests.
build/tools/gotestsum --format "$format" --format-hide-empty-pkg --jsonfile "$events" -- "${flags[@]}"

# A package without tests is also a "skip", but one that names no test.
if [[ ${CI:-} == true ]] && grep -Eq '"Action":"skip","Package":"[^"]*","Test":' "$events"; then
	echo 'CI must run every test, but those listed above were skipped' >&2
	exit 1
fi
