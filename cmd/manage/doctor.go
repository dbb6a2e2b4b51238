package manage

import (
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
	"knarr/internal/admin/doctor"
	"knarr/internal/admin/installed"
)

const unsuitable command.ExitCode = 2

// DoctorCommand returns knarr doctor.
func DoctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Aliases: []string{"check-config"}, Usage: "Check whether this host suits knarr",
		HideHelpCommand: true,
		Description:     "It exits with 2 if a check has failed.",
		Flags: append(command.DataDirFlags(), command.OutputFlag(),
			command.Switch("bundle", "Also write a support archive, with no secrets, into the current directory")),
		Action: command.OnHost(runDoctor),
	}
}

func runDoctor(c *cli.Context, host installed.Host) error {
	findings := doctor.Examine(c.Context, host)
	if err := command.Print(c, findings, findings.Print); err != nil {
		return err
	}
	if c.Bool("bundle") {
		path := "knarr-bundle-" + time.Now().UTC().Format("20060102T150405Z") + ".tar.gz"
		if err := doctor.WriteBundle(c.Context, path, host, findings); err != nil {
			return err
		}
		fmt.Fprintf(c.App.ErrWriter, "Wrote %s. It shows names and addresses: look through it before you share it.\n",
			path)
	}
	if findings.Failed() {
		return unsuitable
	}
	return nil
}
