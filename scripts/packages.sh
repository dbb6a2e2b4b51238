# shellcheck shell=bash
# Unpacks packages for tests.

# unpack_packages DIR PACKAGE... is for lab hosts and test images.
# Installed, the packages would displace the machine's init scripts or start services on it.
unpack_packages() {
	local dir=$1 as_root=$PWD/scripts/as-root.sh
	shift
	[[ -d $dir ]] && return
	mkdir -p "$dir.new"
	(
		cd "$dir.new" || exit
		download=(apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@")
		"${download[@]}" 2>/dev/null || { "$as_root" apt-get -qq update && "${download[@]}"; }
		for deb in *.deb; do dpkg -x "$deb" root; done
	)
	mv "$dir.new/root" "$dir"
	rm -r "$dir.new"
}

# unpack_with_libraries DIR PACKAGE... adds the libraries that this machine lacks for them.
unpack_with_libraries() {
	local dir=$1 libraries
	shift
	[[ -d $dir ]] && return
	mapfile -t libraries < <(apt-get -s install --no-install-recommends "$@" | awk '$1 == "Inst" && $2 ~ /^lib/ && $2 !~ /perl|llvm|z3/ && $3 !~ /^\[/ { print $2 }')
	unpack_packages "$dir" "$@" "${libraries[@]}"
}

# prepare_k3s_host [previous] gathers what test/k3shost needs, of which the installer's tests use OpenRC too.
# shellcheck disable=SC2120 # the argument is optional
prepare_k3s_host() {
	export KNARR_TEST_OPENRC=$PWD/build/openrc KNARR_TEST_K3S=$PWD/build/k3s
	unpack_packages "$KNARR_TEST_OPENRC" openrc libeinfo1 librc1
	scripts/k3s-host.sh "$KNARR_TEST_K3S" "$@"
}

# unpack_from_conda_forge DIR PACKAGE is for a statically linked program that Debian lacks.
# Debian lacks micromamba too. Without it, a test that needs the program skips itself, which fails CI.
unpack_from_conda_forge() {
	if [[ -d $1 ]] || ! command -v micromamba >/dev/null; then return; fi
	rm -rf "$1.new"
	micromamba create --quiet --yes --prefix "$1.new" --override-channels --channel conda-forge "$2"
	mv "$1.new" "$1"
}
