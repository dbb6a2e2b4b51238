package setup

import (
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"knarr/internal/release/payload"
)

// LicensesCommand prints the licence texts that the build gathered.
func LicensesCommand() *cli.Command {
	return &cli.Command{
		Name:   "licenses",
		Usage:  "Print the licences of knarr and of everything in it",
		Action: printLicenses,
	}
}

func printLicenses(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("licenses takes no arguments, but got %q", c.Args().First())
	}
	text, err := payload.OpenLicenses()
	if err != nil {
		return err
	}
	defer text.Close()
	_, err = io.Copy(c.App.Writer, text)
	return err
}
