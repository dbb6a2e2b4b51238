// Package flagset parses the arguments of an upstream daemon that shares its
// process with others.
package flagset

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"

	"knarr/internal/retry"
)

// Parse reads arguments into the daemon's flags.
func Parse(daemon string, sets map[string]*pflag.FlagSet, arguments []string) (*pflag.FlagSet, error) {
	all := pflag.NewFlagSet(daemon, pflag.ContinueOnError)
	all.SetOutput(io.Discard)
	all.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	for _, set := range sets {
		all.AddFlagSet(set)
	}
	err := all.Parse(arguments)
	all.Visit(func(flag *pflag.Flag) {
		if flag.Name == "logging-format" || strings.HasPrefix(flag.Name, "log-") {
			err = fmt.Errorf("--%s cannot be set, because knarr writes the log", flag.Name)
		}
	})
	return all, Invalid(daemon, err)
}

// Invalid turns a daemon's complaint about its settings into one that says
// where to correct them. Nil stays nil.
func Invalid(daemon string, err error) error {
	if err == nil {
		return nil
	}
	return retry.Permanent(fmt.Errorf("%s: %w: check the --%s-arg values (`knarr config show` lists them)", daemon, err, daemon))
}
