#!/bin/sh
# Upgrades the service, if this package's binary runs one.
set -eu

case $1 in abort-*) exit 0 ;; esac
record=/etc/rancher/knarr/install.json
if ! grep -qs '"binary": "/usr/bin/knarr"' $record || grep -q '"files": null' $record; then
	echo 'To run knarr as a service: sudo knarr install [server|agent] [FLAG...]'
elif /usr/bin/knarr status >/dev/null || [ $? -eq 2 ]; then
	# The package manager's proxy is not meant for the service.
	env -i PATH="$PATH" /usr/bin/knarr install
fi
