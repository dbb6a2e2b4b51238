#!/usr/bin/env bash
# Releases the last commit from two clones, compares the results, and runs the
# arm64 binary under emulation. COLD=1 gives the second clone an empty Go cache.
source scripts/lib.sh

work=$(mktemp -d /var/tmp/knarr-release.XXXXXX)
trap 'rm -rf "$work"' EXIT
minisign -G -W -s "$work/test.key" -p "$work/test.pub" >/dev/null
export SIGNING_KEY=$work/test.key PUBLIC_KEY=$work/test.pub
for clone in first second/elsewhere; do
	git clone --quiet "file://$PWD" "$work/$clone"
	[[ $clone == first || -z ${COLD:-} ]] || export GOCACHE=$work/cache
	make -C "$work/$clone" --no-print-directory release
	[[ $clone == first || -z ${COLD:-} ]] && make -C "$work/$clone" --no-print-directory release ARCH=arm64
done
for file in "$work"/second/elsewhere/dist/{install.sh,knarr-*}; do
	cmp "$file" "$work/first/dist/${file##*/}"
done
echo 'Both clones gave the same bytes'

cd "$work/first/dist"
minisign -V -q -p "$PUBLIC_KEY" -m sha256sums.txt
sha256sum --quiet -c sha256sums.txt
gzip -d <knarr-arm64.gz >knarr-arm64
chmod 755 knarr-arm64
sha256sum --quiet -c knarr-arm64.sha256
for file in knarr-arm64 install.sh; do
	grep -qF -- "$(tail -n1 "$PUBLIC_KEY")" $file || {
		echo "$file does not carry the public key" >&2
		exit 1
	}
done
expect() {
	local wanted=$1 output
	shift
	output=$("$@" 2>&1) || true
	grep -qF -- "$wanted" <<<"$output" || {
		printf '%s did not print "%s":\n%s\n' "$*" "$wanted" "$output" >&2
		exit 1
	}
}
knarr=(qemu-aarch64 ./knarr-arm64)
expect 'knarr version v' "${knarr[@]}" --version
expect 'linux/arm64' "${knarr[@]}" kubectl version --client -o yaml
expect 'is valid' "${knarr[@]}" config check --config /dev/null --flannel-backend=host-gw
expect 'coredns.yaml: ok' "${knarr[@]}" addon check ../manifests/system/rbac.yaml ../manifests/coredns.yaml
programs=../build/arm64/programs
expect 'libseccomp' qemu-aarch64 $programs/runc --version
expect 'CNI bridge plugin' qemu-aarch64 $programs/bridge
expect 'arm64' dpkg-deb --field knarr-arm64.deb Architecture
expect 'aarch64 nftables' rpm -qp --queryformat '%{ARCH} %{REQUIRENAME}' knarr-arm64.rpm
expect '/usr/bin/knarr' rpm -qpl knarr-amd64.rpm
echo 'The arm64 release runs under emulation'
