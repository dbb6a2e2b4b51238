package options

import (
	"slices"

	"github.com/urfave/cli/v2"
)

// DataDirFlags returns the flags that DataDir reads.
func DataDirFlags() []cli.Flag {
	var flags []cli.Flag
	for _, opt := range defaultsTable() {
		if opt.name == configOption || opt.name == dataDirOption {
			flags = append(flags, &cli.StringFlag{Name: opt.name, Aliases: opt.aliases, Usage: opt.help(), TakesFile: true})
		}
	}
	return flags
}

// DataDir finds the data directory the way a server would, for the commands
// that manage one. Mistakes in other options don't stop it.
func DataDir(c *cli.Context) (string, error) {
	var flags []givenFlag
	for _, name := range []string{configOption, dataDirOption} {
		if c.IsSet(name) {
			flags = append(flags, givenFlag{name, c.String(name)})
		}
	}
	l := load(Server, flags, nil)
	// The flag beats whatever an unreadable file might have said.
	byFlag := l.originOf(l.option(dataDirOption)).source == dashed(dataDirOption)
	relevant := slices.DeleteFunc(l.problems, func(p problem) bool {
		return byFlag || (p.option != "" && p.option != configOption && p.option != dataDirOption)
	})
	if err := relevant.err(); err != nil {
		return "", err
	}
	return l.Control.DataDir, nil
}
