#!/usr/bin/env bash
# Looks up knarr's packages in Go's vulnerability database, which comes as a
# module so that any module proxy will do.
source scripts/lib.sh

database=$(go mod download -json golang.org/x/vulndb@latest | awk -F '"' '$2 == "Dir" { print $4 }')
echo "Checking against ${database##*/}"
GOBIN=$PWD/build/tools go install golang.org/x/vuln/cmd/govulncheck@v1.11.0
build/tools/govulncheck -db "file://$database/data/osv" -scan package . ./programs/...
