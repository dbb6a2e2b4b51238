#!/usr/bin/env bash
# Builds the programs that knarr carries into a directory. Go relinks only
# those that are out of date.
source scripts/lib.sh

out=$1
mkdir -p "$out"

cni=github.com/containernetworking/plugins
cri=sigs.k8s.io/cri-tools
static='-s -w -extldflags=-static'

# runc knows its own version.
go build -o "$out/" -ldflags "$static
	-X $cni/pkg/utils/buildversion.BuildVersion=$(module_version $cni)
	-X $cri/pkg/version.Version=$(module_version $cri)" \
	github.com/opencontainers/runc "$cri/cmd/crictl" \
	$cni/plugins/{ipam/{host-local,static},main/{bridge,loopback,macvlan},meta/{bandwidth,portmap}}

go build -o "$out/" -ldflags "$static" ./programs/{addons,knarr-networks,supervisor}

# One shim runs for each pod, and it speaks only ttrpc.
go build -o "$out/" -tags "$BUILD_TAGS,no_grpc" -ldflags "$static $(containerd_stamp)" ./programs/containerd-shim-runc-v2

"${CC:-gcc}" -Os -Wall -Wextra -Werror -static -s -Wl,--gc-sections -o "$out/pause" programs/pause/pause.c
