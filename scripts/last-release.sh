#!/usr/bin/env bash
# Builds the last release from this repository's history, and prints the path of its binary.
# With `--source DIR`, it only unpacks that release's source into DIR.
set -euo pipefail

commit=3031b94

unpack() { git archive $commit | tar -x -C "$1"; }

if [[ ${1:-} == --source ]]; then
	unpack "$2"
	exit
fi

dir=$PWD/build/release-$commit
if [[ ! -x $dir/knarr ]]; then
	source=$(mktemp -d /var/tmp/knarr-release.XXXXXX)
	trap 'rm -rf "$source"' EXIT
	unpack "$source"
	make -C "$source" --no-print-directory build >&2
	install -D "$source/bin/knarr" "$dir/knarr"
fi
echo "$dir/knarr"
