package addon

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"
	"sigs.k8s.io/yaml"

	"knarr/cmd/command"
)

// render prints nothing unless it can print everything, since its output may be piped into kubectl.
func render(c *cli.Context) error {
	if !c.Args().Present() {
		return errors.New("name the files or directories to render")
	}
	var objects []json.RawMessage
	var problems []error
	for _, path := range c.Args().Slice() {
		for _, file := range filesAt(path) {
			problems = append(problems, file.Problem())
			if file.LeftOut != "" {
				fmt.Fprintf(c.App.ErrWriter, "%s: %s\n", file.Path, file.LeftOut)
			}
			for _, object := range file.Objects {
				objects = append(objects, object.JSON)
			}
		}
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	return command.Print(c, objects, func(out io.Writer) error {
		for _, object := range objects {
			text, err := yaml.JSONToYAML(object)
			if err == nil {
				_, err = fmt.Fprintf(out, "---\n%s", text)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
