#!/usr/bin/env bash
# Builds build/ARCH/knarr, and for this host bin/knarr too. The same commit and
# toolchain give the same bytes. Usage: build.sh [ARCH]
# RELEASE_KEYS, from release.sh, lists the public keys that the binary trusts.
source scripts/lib.sh

native=$(go env GOHOSTARCH)
arch=${1:-$native}
out=build/$arch
mkdir -p bin "$out"
exec 9>build/lock
if ! flock --nonblock 9; then
	echo 'Waiting for another build in this directory'
	flock 9
fi

commit=unknown state=archive
if [[ -e .git ]]; then
	commit=$(git rev-parse HEAD) state=clean
	# The benchmarks write into docs/, and must go on measuring the same binary.
	[[ -z $(git --no-optional-locks status --porcelain -- . ':!docs') ]] || state=dirty
fi
date=$(date -u -d "@$(source_epoch)" +%Y-%m-%dT%H:%M:%SZ)
version=$(module_version k8s.io/kubernetes)+$release_suffix
ldflags="-s -w -linkmode=external -extldflags=-static $(containerd_stamp)"
ldflags+=$(kubernetes_stamp "$version" "gitCommit=$commit" "gitTreeState=$state" "buildDate=$date")
[[ -z ${RELEASE_KEYS:-} ]] || ldflags+=" -X knarr/internal/release/signed.builtIn=$RELEASE_KEYS"

[[ -e $out/knarr ]] || echo 'Building knarr. With an empty Go cache this takes about 15 minutes on 2 cores.'
go build -o build/tools/ ./scripts/pack
if [[ $arch != "$native" ]]; then
	source scripts/cross.sh
	cross_compile_for "$arch"
fi
scripts/programs.sh "$out/programs"
build/tools/pack "$out/programs" . ./programs/... tool
quick_go build -o "$out/knarr" -ldflags "$ldflags" .
if [[ $arch == "$native" ]]; then
	# Linking it into place keeps a running test from seeing half a binary.
	ln -f "$out/knarr" bin/knarr
	echo "Built bin/knarr $version"
fi
