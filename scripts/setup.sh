#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that a task needs and this host lacks.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

# Each entry is PACKAGE:PROOF, where the proof is a command, a file or a static library.
build=(gcc:gcc libc6-dev:libc.a libseccomp-dev:libseccomp.a pkg-config:pkg-config util-linux:flock zstd:zstd)
run=(nftables:nft iproute2:ip mount:mount)
tests=(iptables:iptables busybox:busybox strace:strace tcpdump:tcpdump bzip2:bzip2 e2fsprogs:mkfs.ext4 procps:ps)
sign=(minisign:minisign openssl:openssl)
unit=(curl:curl wget:wget restic:restic "${sign[@]}")
vm=(qemu-system-x86:qemu-system-x86_64 qemu-utils:qemu-img mmdebstrap:mmdebstrap e2fsprogs:mkfs.ext4 busybox:busybox
	debian-archive-keyring:/usr/share/keyrings/debian-archive-keyring.gpg)
case ${1:-} in
build) needs=("${build[@]}") ;;
run) needs=("${run[@]}") ;;
unit) needs=("${build[@]}" "${unit[@]}") ;;
test) needs=("${run[@]}" "${tests[@]}" "${unit[@]}") ;;
vm) needs=("${vm[@]}") ;;
cross-arm64) needs=(gcc-aarch64-linux-gnu:aarch64-linux-gnu-gcc libc6-dev-arm64-cross:/usr/aarch64-linux-gnu/include/stdint.h) ;;
cross-amd64) needs=(gcc-x86-64-linux-gnu:x86_64-linux-gnu-gcc libc6-dev-amd64-cross:/usr/x86_64-linux-gnu/include/stdint.h) ;;
sign) needs=("${sign[@]}") ;;
emulate) needs=(qemu-user:qemu-aarch64 rpm:rpm) ;;
lint) needs=("${build[@]}" shellcheck:shellcheck) ;;
*)
	echo "usage: $0 build|run|unit|test|vm|lint|sign|emulate|cross-ARCH" >&2
	exit 2
	;;
esac

present() {
	case $1 in
	*.a) [[ $(gcc -print-file-name="$1" 2>/dev/null) == /* ]] ;;
	/*) [[ -e $1 ]] ;;
	*) command -v "$1" >/dev/null ;;
	esac
}

missing=()
for need in "${needs[@]}"; do
	present "${need#*:}" || missing+=("${need%:*}")
done
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
	echo "Install your distribution's equivalents of these Debian packages: ${missing[*]}" >&2
	exit 1
fi
echo "Installing ${missing[*]}"
apt=(scripts/as-root.sh env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
# One broken third-party source fails the update, but rarely the install.
"${apt[@]}" update || echo 'apt-get update failed; trying the package lists at hand' >&2
"${apt[@]}" install -y --no-install-recommends --no-remove "${missing[@]}"
