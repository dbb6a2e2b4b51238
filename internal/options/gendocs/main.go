// Command gendocs rewrites the option tables in the page named by its argument.
package main

import (
	"errors"
	"fmt"
	"os"

	"knarr/internal/atomicfile"
	"knarr/internal/options"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "gendocs:", err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	if len(arguments) != 1 {
		return errors.New("usage: gendocs PAGE")
	}
	page, err := os.ReadFile(arguments[0])
	if err != nil {
		return err
	}
	fresh, err := options.WithReference(string(page))
	if err != nil {
		return err
	}
	return atomicfile.Write(arguments[0], []byte(fresh), 0o644)
}
