package manage

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/oci"
	"knarr/internal/release/payload"
)

func exportImages(c *cli.Context) error {
	if c.NArg() > 1 {
		return errors.New("name one directory")
	}
	archives, err := payload.Images()
	if err != nil {
		return err
	}
	for _, archive := range archives {
		path := filepath.Join(c.Args().First(), "knarr-"+archive.Name+".tar")
		if err := atomicfile.CheckPlain(path); err != nil {
			return err
		}
		content, err := archive.Open()
		if err != nil {
			return err
		}
		var exported bytes.Buffer
		if err := errors.Join(oci.Export(&exported, content), content.Close()); err != nil {
			return err
		}
		if err := atomicfile.WriteFrom(path, &exported, 0o644); err != nil {
			return err
		}
		fmt.Fprintln(c.App.Writer, path)
	}
	return nil
}
