// Command supervisor is what `knarr server` and `knarr agent` turn into once they know what to run.
package main

import (
	"context"
	"fmt"
	"os"

	"knarr/internal/daemon/resident"
)

func main() {
	if err := resident.Run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
