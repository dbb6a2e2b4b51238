#!/usr/bin/env bash
# Runs each fuzz target for TIME. RUN narrows them.
source scripts/lib.sh

status=0
while IFS=: read -r file declaration; do
	target=${declaration#func }
	[[ $target =~ ${RUN:-} ]] || continue
	echo "Fuzzing $target in $(dirname "$file")"
	go test -vet=off -run '^$' -fuzz "^$target\$" -fuzztime "${TIME:-30s}" -fuzzminimizetime 2s "./$(dirname "$file")" || status=1
done < <(grep -ro --include '*_test.go' '^func Fuzz[A-Za-z]*' internal)
exit $status
