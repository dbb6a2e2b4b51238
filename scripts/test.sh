#!/usr/bin/env bash
# Runs one suite of tests. RUN narrows it.
source scripts/lib.sh
source scripts/packages.sh

# `make lint` vets; doing it here too would analyse all of Kubernetes again.
flags=(-vet=off -run "${RUN:-}")

prepare_services() {
	export KNARR_TEST_SERVICES=$PWD/build/services
	local postgresql
	postgresql=$(apt-cache depends postgresql | grep -om1 'postgresql-[0-9]\+')
	unpack_with_libraries "$KNARR_TEST_SERVICES/postgresql" "$postgresql" "${postgresql/-/-client-}"
	unpack_with_libraries "$KNARR_TEST_SERVICES/mariadb" mariadb-server mariadb-server-core mariadb-client-core
	unpack_with_libraries "$KNARR_TEST_SERVICES/etcd" etcd-server etcd-client
	unpack_with_libraries "$KNARR_TEST_SERVICES/containerd" containerd runc
	unpack_packages "$KNARR_TEST_SERVICES/prometheus" prometheus
	unpack_with_libraries "$KNARR_TEST_SERVICES/nfdump" nfdump
	unpack_from_conda_forge "$KNARR_TEST_SERVICES/traefik" traefik
	# Debian has no small S3 server.
	[[ -d $KNARR_TEST_SERVICES/s3/usr/bin ]] || GOBIN=$KNARR_TEST_SERVICES/s3/usr/bin quick_go install github.com/versity/versitygw/cmd/versitygw@v1.8.0
}

prepare_vm() {
	KNARR_TEST_VM_IMAGE=$(scripts/vm-image.sh)
	export KNARR_TEST_VM_IMAGE
}

# in_lab SUITE FLAG... chooses the tests in test/SUITE, which need root.
in_lab() {
	# Any password prompt comes now, not in the middle of the output.
	scripts/as-root.sh true
	flags+=(-tags "$BUILD_TAGS,$1" -exec "'$PWD/scripts/as-root.sh'" -count=1 "${@:2}" "./test/$1")
}

export KNARR_TEST_BINARY=$PWD/bin/knarr
case ${1:-} in
unit)
	format=pkgname
	flags+=(./...)
	;;
e2e)
	format=testname
	release_for_tests
	prepare_k3s_host
	export KNARR_TEST_REGISTRY=$PWD/build/registry
	unpack_packages "$KNARR_TEST_REGISTRY" docker-registry
	prepare_services
	in_lab e2e -parallel 2 -timeout 60m
	;;
sample | conformance)
	format=standard-verbose
	export KNARR_TEST_UPSTREAM=$PWD/build/conformance KNARR_TEST_FOCUS=${FOCUS:-}
	scripts/upstream-tests.sh "$KNARR_TEST_UPSTREAM"
	if [[ $1 == sample ]]; then flags+=(-skip '^TestUpstream'); else flags+=(-skip '^TestSample'); fi
	in_lab conformance -timeout 5h
	;;
faults)
	format=standard-verbose
	prepare_vm
	prepare_k3s_host previous
	prepare_services
	KNARR_TEST_LAST_RELEASE=$(scripts/last-release.sh)
	export KNARR_TEST_LAST_RELEASE KNARR_TEST_SEED=${SEED:-}
	in_lab faults -parallel 1 -timeout 5h
	;;
vm)
	# A test takes minutes, so show its steps.
	format=standard-verbose
	release_for_tests
	prepare_vm
	prepare_k3s_host
	# Under emulation a start alone takes a minute or two.
	export KNARR_TEST_PATIENCE=${KNARR_TEST_PATIENCE:-8m}
	flags+=(-tags "$BUILD_TAGS,vm" -count=1 -timeout 2h ./test/vm/...)
	;;
*)
	echo "usage: $0 unit|e2e|sample|conformance|faults|vm" >&2
	exit 2
	;;
esac

build_tool gotest.tools/gotestsum
events=${KNARR_TEST_EVENTS:-$(mktemp)}
[[ -n ${KNARR_TEST_EVENTS:-} ]] || trap 'rm -f "$events"' EXIT
# gotestsum ends with a list of the skipped and the failed tests.
build/tools/gotestsum --format "$format" --format-hide-empty-pkg --jsonfile "$events" -- "${flags[@]}"

# A package without tests is also a "skip", but one that names no test.
if [[ ${CI:-} == true ]] && grep -Eq '"Action":"skip","Package":"[^"]*","Test":' "$events"; then
	echo 'CI must run every test, but those listed above were skipped' >&2
	exit 1
fi
