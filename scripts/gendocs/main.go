// Command gendocs rewrites the option tables in the page named by its argument.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"knarr/internal/base/atomicfile"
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
		return errors.New("usage: gendocs DIR")
	}
	for name, tables := range options.References() {
		path := filepath.Join(arguments[0], name)
		page, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		fresh, err := options.WithReference(string(page), tables)
		if err == nil {
			err = atomicfile.Write(path, []byte(fresh), 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
