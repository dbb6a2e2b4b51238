#!/usr/bin/env bash
# Builds Kubernetes' own e2e suite, and what goes into its test images, in a directory.
source scripts/lib.sh
source scripts/packages.sh

dir=$1
stamp=$(cat go.mod "$0" | sha256sum)
[[ $stamp == "$(cat "$dir/stamp" 2>/dev/null)" ]] && exit
rm -rf "$dir/packages"
mkdir -p "$dir/bin"
unpack_with_libraries "$dir/packages" bash bind9-dnsutils bind9-host bind9-libs curl iproute2 netcat-openbsd nginx socat

# The suite needs modules that knarr does not, so they go into a copy of go.mod.
cp go.mod go.sum "$dir"
flags=(-modfile "$dir/go.mod" -mod=mod -ldflags "-s -w -extldflags=-static $(kubernetes_stamp "$(module_version k8s.io/kubernetes)")")
echo "Building Kubernetes' e2e suite"
quick_go test "${flags[@]}" -vet=off -c -o "$dir/bin/e2e.test" k8s.io/kubernetes/test/e2e
quick_go build "${flags[@]}" -o "$dir/bin/" k8s.io/kubernetes/test/images/{agnhost,nonewprivs,regression-issue-74839} k8s.io/sample-apiserver
quick_go build "${flags[@]}" -o "$dir/bin/etcd" go.etcd.io/etcd/server/v3
cp "build/$(go env GOHOSTARCH)/programs/pause" "$dir/bin"
ln -sfn "$(go list -m -f '{{.Dir}}' k8s.io/kubernetes)/test/images" "$dir/sources"
echo "$stamp" >"$dir/stamp"
