package upstream

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"

	"knarr/internal/base/retry"
)

// parseFlags reads arguments into the daemon's flags.
func parseFlags(daemon string, sets map[string]*pflag.FlagSet, arguments []string) (*pflag.FlagSet, error) {
	all := newFlagSet(daemon)
	for _, set := range sets {
		all.AddFlagSet(set)
	}
	err := parseEach(all, arguments)
	all.Visit(func(flag *pflag.Flag) {
		if flag.Name == "logging-format" || strings.HasPrefix(flag.Name, "log-") {
			err = errors.Join(err, fmt.Errorf("--%s cannot be set, because knarr writes the log", flag.Name))
		}
	})
	return all, invalidArguments(daemon, err)
}

// newFlagSet returns an empty set that spells flags as the daemons do, and prints nothing.
func newFlagSet(daemon string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(daemon, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	return flags
}

// parseEach goes on after a bad argument, so as to report all. Each has the form --name=value.
func parseEach(flags *pflag.FlagSet, arguments []string) error {
	var errs []error
	for _, argument := range arguments {
		errs = append(errs, flags.Parse([]string{argument}))
	}
	return errors.Join(errs...)
}

// checkTLS covers the settings that the daemons look at only once they listen.
func checkTLS(cipherSuites []string, minVersion string) error {
	_, suitesErr := cliflag.TLSCipherSuites(cipherSuites)
	_, versionErr := cliflag.TLSVersion(minVersion)
	return errors.Join(suitesErr, versionErr)
}

// invalidArguments turns a daemon's complaint about its settings into one that says
// where to correct them. Nil stays nil.
func invalidArguments(daemon string, err error) error {
	if err == nil {
		return nil
	}
	return retry.Permanent(InvalidArgumentsError{daemon, err})
}

// InvalidArgumentsError says that a daemon refuses its arguments or its configuration file.
type InvalidArgumentsError struct {
	Daemon string
	Cause  error
}

func (e InvalidArgumentsError) Error() string {
	return fmt.Sprintf("%s: %v: check the --%[1]s-arg values (`knarr config show` lists them)", e.Daemon, e.Cause)
}

func (e InvalidArgumentsError) Unwrap() error { return e.Cause }
