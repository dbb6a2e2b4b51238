// Command shards runs the long suites in parts, and sums the parts' results. Use it through
// `make shard NAME=...` and `make shard-summary`.
package main

import (
	"errors"
	"fmt"
	"os"
)

const resultsDir = "build/results"

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "run":
		err = runShard(args[1])
	case len(args) == 1 && args[0] == "sum":
		var attempts []attempt
		attempts, err = readAttempts(resultsDir)
		if err == nil {
			err = summarize(os.Stdout, allShards(), attempts)
		}
	default:
		err = errors.New("usage: shards run NAME | shards sum")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
