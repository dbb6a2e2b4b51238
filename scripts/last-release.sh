#!/usr/bin/env bash
# Builds the last release from this repository's history, and prints the path of its binary.
set -euo pipefail

commit=3031b94
dir=$PWD/build/release-$commit
if [[ ! -x $dir/knarr ]]; then
	source=$(mktemp -d /var/tmp/knarr-release.XXXXXX)
	trap 'rm -rf "$source"' EXIT
	git archive $commit | tar -x -C "$source"
	make -C "$source" --no-print-directory build >&2
	install -D "$source/bin/knarr" "$dir/knarr"
fi
echo "$dir/knarr"
