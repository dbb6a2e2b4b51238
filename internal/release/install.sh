#!/bin/sh
# Downloads knarr, verifies it and has it install itself:
#
#   curl -fsSL ADDRESS/install.sh | [VARIABLE=value...] sh -s - [server|agent] [FLAG...]
#
# The braces keep a script that was cut off from running at all.
{
set -eu

release_url=''
sum_cure='set INSTALL_KNARR_SHA256 to the checksum of the binary, from a source that you trust'

fail() {
	printf 'error: %s\n' "$1" >&2
	exit 1
}

# wget cannot be told to stay on HTTPS, so this reads where it went. Some builds of BusyBox check no certificate, and say so.
wget_verified() {
	{ exchange=$(wget -qSO- "$1" 2>&1 >&3); } 3>&1 || return
	! printf '%s\n' "$exchange" | grep -iE '^ *location: *[a-z]+:|validation not implemented' | grep -qivE '^ *location: *https:' ||
		fail "wget was redirected away from HTTPS, or checks no certificates: $sum_cure"
}

# fetch NAME PROGRESS [verified] writes one of the release's files to standard output.
fetch() {
	if [ -n "$pin" ]; then
		# On standard input, the token stays out of the process list.
		printf '%s\n' "$token" | sed 's/[\\"]/\\&/g; s/.*/user = ":&"/' |
			curl -K - -fkg --proto =https --noproxy '*' --pinnedpubkey "$pin" "$2" "$from/$1"
	elif [ -d "${from#file://}" ]; then
		cat "${from#file://}/$1"
	elif command -v curl >/dev/null; then
		curl -fLg --retry 2 ${3:+--proto-redir =https} "$2" "$from/$1"
	elif command -v wget >/dev/null; then
		if [ -n "${3:-}" ]; then wget_verified "$from/$1"; else wget -qO- "$from/$1"; fi
	else
		fail 'this host has neither curl nor wget: install one'
	fi
}

checksum() { sha256sum <"$1" | cut -c-64; }

# make_work_dir passes over file systems from which nothing may run.
make_work_dir() {
	for parent in "${TMPDIR:-/var/tmp}" "${HOME:-/root}"; do
		work=$(mktemp -d "$parent/knarr-install.XXXXXX") || continue
		trap 'rm -rf "$work"' EXIT
		trap 'exit 130' INT TERM HUP
		: >"$work/knarr" && chmod 755 "$work/knarr" && [ -x "$work/knarr" ] && return
		rm -rf "$work"
	done
	fail 'found no directory to run the download from: set TMPDIR'
}

# A checksum that came the same open way as the binary would prove nothing.
fetch_checksum() {
	case $from in
	https://* | file://*) ;;
	*) [ -d "$from" ] || fail "${from##*@} is neither a directory nor an https:// address, so its checksum cannot be trusted: $sum_cure" ;;
	esac
	fetch "$name.sha256" -sS verified ||
		fail "cannot get $name.sha256 from ${from##*@}: check the address, any token, that it has this architecture, and that no redirect leaves HTTPS"
}

download() {
	case ${ARCH:-$(uname -m)} in
	x86_64 | amd64) name=knarr-amd64 ;;
	aarch64 | arm64) name=knarr-arm64 ;;
	*) fail "knarr runs on amd64 and arm64, not on ${ARCH:-$(uname -m)}" ;;
	esac
	if [ -z "$wanted" ]; then
		wanted=$(fetch_checksum)
		wanted=$(printf %.64s "$wanted" | tr A-F a-f)
	fi
	[ -f "$binary" ] && [ "$(checksum "$binary")" = "$wanted" ] && return
	make_work_dir
	binary=$work/knarr
	echo "Downloading $name.gz"
	progress=-sS
	[ ! -t 2 ] || progress=-#
	fetch "$name.gz" "$progress" | gzip -d >"$binary" || fail "cannot download and unpack $name.gz into $work: check the network and the free space"
	[ "$(checksum "$binary")" = "$wanted" ] || fail "$name.gz does not match its checksum, so nothing was installed: try again, or repair the mirror"
}

binary=${INSTALL_KNARR_BIN_DIR:-${INSTALL_K3S_BIN_DIR:-/usr/local/bin}}/knarr
from=${INSTALL_KNARR_ARTIFACT_URL:-${INSTALL_K3S_ARTIFACT_URL:-$release_url}}
wanted=$(printf %.64s "${INSTALL_KNARR_SHA256:-${INSTALL_K3S_SHA256:-}}" | tr A-F a-f)
# Only this script can act on them, so knarr install refuses them.
unset INSTALL_KNARR_SHA256 INSTALL_K3S_SHA256
pin=${INSTALL_KNARR_PIN:-}
if [ -n "$pin" ]; then
	from=${KNARR_URL:?}/v1-knarr/dist token=${KNARR_TOKEN:?}
fi
from=${from%/}
case ${INSTALL_KNARR_SKIP_DOWNLOAD:-${INSTALL_K3S_SKIP_DOWNLOAD:-}},${INSTALL_KNARR_BIN_DIR_READ_ONLY:-${INSTALL_K3S_BIN_DIR_READ_ONLY:-}} in
true,* | binary,* | *,true)
	[ -x "$binary" ] || fail "the download is skipped, but there is no program at $binary: put knarr there, with mode 755"
	[ -z "$wanted" ] || [ "$(checksum "$binary")" = "$wanted" ] || fail "$binary does not match its checksum, so nothing was installed"
	;;
*)
	[ -n "$from" ] || fail 'this script has no download address. Set INSTALL_KNARR_ARTIFACT_URL to the URL or the directory
that holds a release, or install from a local file: sudo ./knarr install [server|agent] [FLAG...]'
	download
	;;
esac
"$binary" install "$@" </dev/null
}
