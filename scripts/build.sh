#!/usr/bin/env bash
# Builds bin/knarr. The same commit and toolchain give the same bytes.
source scripts/lib.sh

mkdir -p bin build
exec 9>build/lock
if ! flock --nonblock 9; then
	echo 'Waiting for another build in this directory'
	flock 9
fi

# A source archive has no history.
commit=unknown state=archive epoch=0
if [[ -e .git ]] && head=$(git log -1 --no-show-signature --format='%H %ct'); then
	read -r commit epoch <<<"$head"
	state=clean
	[[ -z $(git --no-optional-locks status --porcelain) ]] || state=dirty
fi
date=$(date -u -d "@${SOURCE_DATE_EPOCH:-$epoch}" +%Y-%m-%dT%H:%M:%SZ)
kubernetes=$(module_version k8s.io/kubernetes)
version=$kubernetes+knarr1
IFS=. read -r major minor _ <<<"${kubernetes#v}"

ldflags="-s -w -linkmode=external -extldflags=-static $(containerd_stamp)"
for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
	for setting in "gitVersion=$version" "gitMajor=$major" "gitMinor=$minor" \
		"gitCommit=$commit" "gitTreeState=$state" "buildDate=$date"; do
		ldflags+=" -X $package.$setting"
	done
done

[[ -e build/knarr ]] || echo 'Building knarr. With an empty Go cache this takes about 15 minutes on 2 cores.'
scripts/programs.sh
go run ./scripts/pack . ./programs/addons tool
go build -o build/knarr -ldflags "$ldflags" .
# Linking it into place keeps a running test from seeing half a binary.
ln -f build/knarr bin/knarr
echo "Built bin/knarr $version"
