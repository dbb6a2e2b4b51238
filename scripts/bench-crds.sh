#!/usr/bin/env bash
# Gathers the CRDs of widely used operators into build/bench/crds, one to a file.
source scripts/lib.sh

crds=build/bench/crds
rm -rf "$crds"
mkdir -p "$crds"

# gather NAME MODULE@VERSION FOLDER copies the CRDs in a folder of a Go module.
gather() {
	local folder file
	go mod download "$2"
	folder=$(go list -m -f '{{.Dir}}' "$2")/$3
	grep -lx 'kind: CustomResourceDefinition' "$folder"/*.yaml | while read -r file; do
		install -m 644 "$file" "$crds/$1-${file##*/}"
	done
}

# Other versions would change the figures. The go command also refuses a module that needs a newer Go.
gather argo-cd github.com/argoproj/argo-cd/v3@v3.4.19 manifests/crds
gather calico github.com/tigera/operator@v1.40.0 pkg/crds/calico
gather cert-manager github.com/cert-manager/cert-manager@v1.21.3 deploy/crds
gather flux github.com/fluxcd/helm-controller@v1.6.0 config/crd/bases
gather flux github.com/fluxcd/kustomize-controller@v1.9.6 config/crd/bases
gather flux github.com/fluxcd/notification-controller@v1.9.0 config/crd/bases
gather flux github.com/fluxcd/source-controller@v1.9.6 config/crd/bases
gather gateway-api sigs.k8s.io/gateway-api@v1.6.3 config/crd/standard
gather prometheus github.com/prometheus-operator/prometheus-operator@v0.95.2 example/prometheus-operator-crd
