package options

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// Overrides are server options that a management command takes as flags. Each
// may be given with or without etcd- and snapshot- before its name, as in k3s.
type Overrides []string

// S3Overrides lists the options that choose a bucket.
func S3Overrides() (names Overrides) {
	for _, opt := range snapshotOptions(&target{}) {
		if strings.HasPrefix(opt.name, "etcd-s3") {
			names = append(names, opt.name)
		}
	}
	return names
}

// Flags returns the command's flags.
func (o Overrides) Flags() (flags []cli.Flag) {
	all := defaultsTable()
	for _, name := range o {
		opt := all.find(name, Server)
		names := []string{name}
		for _, prefix := range []string{"etcd-", "snapshot-"} {
			if short, found := strings.CutPrefix(names[0], prefix); found {
				names = append([]string{short}, names...)
			}
		}
		if opt.value.shape == switchValue {
			flags = append(flags, &cli.BoolFlag{Name: names[0], Aliases: names[1:], Usage: opt.usage, DisableDefaultText: true})
		} else {
			flags = append(flags, &cli.StringFlag{Name: names[0], Aliases: append(names[1:], opt.aliases...), Usage: opt.usage})
		}
	}
	return flags
}

// Apply sets the options whose flags were given.
func (o Overrides) Apply(c *cli.Context, cfg *Config) error {
	l := newLoader(Server, nil)
	l.Config = *cfg
	for _, name := range o {
		if c.IsSet(name) {
			l.give(l.option(name), fmt.Sprint(c.Value(name)), origin{source: dashed(name)})
		} else if l.option(name).commonEnv != "" {
			l.readVariable(l.option(name))
		}
		l.apply(l.option(name))
	}
	l.readSecretFile(l.option(tokenOption), l.option(tokenFileOption))
	*cfg = l.Config
	return l.problems.err()
}
