#!/usr/bin/env bash
# Runs a command as root, keeping the settings that knarr and its tests read.
set -euo pipefail

if ((EUID == 0)); then
	exec "$@"
fi
if ! command -v sudo >/dev/null; then
	echo "$1 needs root, and sudo is not installed: run make as root" >&2
	exit 1
fi
keep=CI,CGO_ENABLED,GOFLAGS
for name in "${!KNARR_@}" "${!K3S_@}"; do
	keep+=,$name
done
# sudo resets PATH, and a user's own may lack the sbin directories.
exec sudo --preserve-env="$keep" env "PATH=$PATH:/usr/sbin:/sbin" "$@"
