#!/bin/sh
# Removes the service that runs this package's binary, and keeps its data.
set -eu

# dpkg says "remove", and rpm how many versions will be left.
if { [ "$1" = remove ] || [ "$1" = 0 ]; } && grep -qs '"binary": "/usr/bin/knarr"' /etc/rancher/knarr/install.json; then
	/usr/bin/knarr uninstall
fi
