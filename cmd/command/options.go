package command

import (
	"context"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"knarr/internal/options"
)

// A CheckFunc asks the components what they would refuse in a configuration.
type CheckFunc func(ctx context.Context, warnings io.Writer, review *options.Review) error

// A StartFunc runs a server or an agent until it is stopped.
type StartFunc func(ctx context.Context, cfg *options.Config) error

// OptionFlags returns the role's options as flags. Their command sets SkipFlagParsing,
// and has WithConfig or Start as its action.
func OptionFlags(role options.Role) []cli.Flag {
	var flags []cli.Flag
	for _, option := range options.Describe(role) {
		flags = append(flags, OptionFlag{option})
	}
	return flags
}

// An OptionFlag shows an option to help and completion. options.ParseCommandLine parses it.
type OptionFlag struct{ option options.Description }

// Apply implements cli.Flag.
func (f OptionFlag) Apply(*flag.FlagSet) error { return nil }

// IsSet implements cli.Flag.
func (f OptionFlag) IsSet() bool { return false }

// Names implements cli.Flag.
func (f OptionFlag) Names() []string { return append([]string{f.option.Name}, f.option.Aliases...) }

// String is the flag's line in the help.
func (f OptionFlag) String() string { return f.option.Synopsis + "\t" + f.option.Help }

// IsVisible implements cli.VisibleFlag.
func (f OptionFlag) IsVisible() bool { return true }

// GetCategory implements cli.CategorizableFlag.
func (f OptionFlag) GetCategory() string { return f.option.Topic }

// TakesValue is false for a boolean.
func (f OptionFlag) TakesValue() bool { return f.option.TakesValue }

// Choices lists the values that completion offers.
func (f OptionFlag) Choices() []string { return f.option.Choices }

// WithConfig returns an action that loads the configuration, and calls run if it is valid.
// role is asked once the command's own flags are set.
func WithConfig(role func(*cli.Context) options.Role, run func(*cli.Context, *options.Review) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		line := options.ParseCommandLine(c.Command.Name, c.Args().Slice(), ownFlags(c)...)
		if line.WantsHelp {
			ShowHelp(c)
			return nil
		}
		review, err := line.Load(role(c), c.App.ErrWriter)
		if err != nil {
			return err
		}
		return run(c, review)
	}
}

// ownFlags lists the command's flags that are not options.
func ownFlags(c *cli.Context) []options.CommandFlag {
	var own []options.CommandFlag
	for _, flag := range c.Command.Flags {
		if plain, ok := flag.(cli.DocGenerationFlag); ok {
			own = append(own, options.CommandFlag{
				Names: flag.Names(), TakesValue: plain.TakesValue(),
				Set: func(text string) error { return c.Set(flag.Names()[0], text) },
			})
		}
	}
	return own
}

// Start returns an action that loads the role's configuration, checks it, and runs it.
func Start(role options.Role, check CheckFunc, start StartFunc) cli.ActionFunc {
	always := func(*cli.Context) options.Role { return role }
	return WithConfig(always, func(c *cli.Context, review *options.Review) error {
		if err := check(c.Context, c.App.ErrWriter, review); err != nil {
			return err
		}
		return start(c.Context, review.Config)
	})
}

// ShowHelp prints the help of a command that sets SkipFlagParsing.
func ShowHelp(c *cli.Context) { cli.HelpPrinter(c.App.Writer, cli.CommandHelpTemplate, c.Command) }

// DataDirFlags returns the flags that DataDir and Host read.
func DataDirFlags() []cli.Flag {
	var flags []cli.Flag
	for _, option := range options.DescribeNamed("config", "data-dir") {
		flags = append(flags,
			&cli.StringFlag{Name: option.Name, Aliases: option.Aliases, Usage: option.Help, TakesFile: true})
	}
	return flags
}

// DataDir finds the data directory the way a server would.
func DataDir(c *cli.Context) (string, error) {
	return options.DataDir(GivenFlags(c, "config", "data-dir"))
}

// OverrideFlags returns server options as the flags of a management command. As in k3s,
// each may be given with or without etcd- and snapshot- before its name.
func OverrideFlags(names ...string) []cli.Flag {
	var flags []cli.Flag
	for _, option := range options.DescribeNamed(names...) {
		name, longer := option.Name, []string(nil)
		for _, prefix := range []string{"etcd-", "snapshot-"} {
			if short, found := strings.CutPrefix(name, prefix); found {
				name, longer = short, slices.Insert(longer, 0, name)
			}
		}
		aliases := slices.Concat(longer, option.Aliases)
		if option.TakesValue {
			flags = append(flags, &cli.StringFlag{Name: name, Aliases: aliases, Usage: option.Usage})
		} else {
			flags = append(flags, Switch(name, option.Usage, aliases...))
		}
	}
	return flags
}

// GivenFlags returns the text of those named flags that are on the command line.
func GivenFlags(c *cli.Context, names ...string) options.Flags {
	given := options.Flags{}
	for _, name := range names {
		if c.IsSet(name) {
			given[name] = fmt.Sprint(c.Value(name))
		}
	}
	return given
}
