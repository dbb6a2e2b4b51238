package options

import (
	"flag"
	"strings"

	"github.com/urfave/cli/v2"
)

// A helpFlag shows an option to help and completion; parseCommandLine parses it.
type helpFlag struct{ opt *option }

func helpFlags(role Role) []cli.Flag {
	var flags []cli.Flag
	for _, opt := range defaultsTable().offered(role) {
		flags = append(flags, helpFlag{opt})
	}
	return flags
}

func (f helpFlag) Apply(*flag.FlagSet) error { return nil }
func (f helpFlag) IsSet() bool               { return false }
func (f helpFlag) IsVisible() bool           { return true }
func (f helpFlag) GetCategory() string       { return f.opt.topic }
func (f helpFlag) TakesValue() bool          { return f.opt.value.shape != switchValue }
func (f helpFlag) Choices() []string         { return f.opt.value.choices }
func (f helpFlag) Names() []string           { return append([]string{f.opt.name}, f.opt.aliases...) }

func (f helpFlag) String() string {
	return strings.TrimSpace(strings.Join(flagNames(f.opt), ", ")+" "+f.opt.value.placeholder) + "\t" + f.opt.help()
}

func (o *option) help() string {
	var notes []string
	if o.value.shape.isList() {
		notes = append(notes, "repeatable")
	}
	if o.clusterWide {
		notes = append(notes, "cluster-wide")
	}
	if text := o.describeDefault(); text != "" && text != "false" {
		notes = append(notes, "default: "+text)
	}
	text := o.usage
	if len(notes) > 0 {
		text += " (" + strings.Join(notes, "; ") + ")"
	}
	if len(o.variables()) > 0 {
		text += " [$" + o.variables()[0] + "]"
	}
	return text
}
