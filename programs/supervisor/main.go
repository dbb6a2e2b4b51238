// Command supervisor is what `knarr server` and `knarr agent` turn into once they know what to run.
package main

import (
	"context"
	"fmt"
	"os"

	"knarr/internal/daemon/supervisor"
)

func main() {
	if err := supervisor.Main(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
