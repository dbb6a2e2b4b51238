# shellcheck shell=bash
# Sets up Go and gcc for another architecture, on Debian or Ubuntu.

# fetch_libseccomp unpacks the library in build/, which spares the host a second
# architecture in dpkg.
fetch_libseccomp() {
	local state=$sysroot.apt
	local apt=(apt-get -qq -o "APT::Architecture=$arch" -o "APT::Architectures=$arch" -o APT::Sandbox::User="$(id -un)"
		-o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state/cache" -o Dir::State::status=/dev/null)
	mkdir -p "$state"/{lists/partial,cache}
	"${apt[@]}" update || echo 'apt-get update failed; trying the lists that it got' >&2
	if ! (cd "$state" && "${apt[@]}" download libseccomp-dev); then
		echo "This host's apt sources have no libseccomp-dev for $arch: unpack one in $sysroot with dpkg -x" >&2
		return 1
	fi
	dpkg -x "$state"/libseccomp-dev_*.deb "$sysroot"
	rm -rf "$state"
}

cross_compile_for() {
	local arch=$1 triplet
	triplet=$([[ $arch == arm64 ]] && echo aarch64 || echo x86_64)-linux-gnu
	local sysroot=$PWD/build/$arch/sysroot
	scripts/setup.sh "cross-$arch"
	[[ -d $sysroot ]] || fetch_libseccomp
	# A wrapper keeps the checkout's path out of the flags, and so out of the binary.
	mkdir -p "$sysroot/bin"
	printf '#!/bin/sh\nexec %s-gcc -idirafter %q -L %q "$@"\n' "$triplet" "$sysroot/usr/include" "$sysroot/usr/lib/$triplet" >"$sysroot/bin/knarr-cross-gcc"
	chmod 755 "$sysroot/bin/knarr-cross-gcc"
	export GOARCH=$arch CC=knarr-cross-gcc PATH=$sysroot/bin:$PATH PKG_CONFIG_LIBDIR=$sysroot/usr/lib/$triplet/pkgconfig
}
