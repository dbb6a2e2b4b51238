// Package flagset parses the arguments of an upstream daemon that shares its
// process with others.
package flagset

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"

	"knarr/internal/retry"
)

// Parse reads arguments into the daemon's flags.
func Parse(daemon string, sets map[string]*pflag.FlagSet, arguments []string) (*pflag.FlagSet, error) {
	all := New(daemon)
	for _, set := range sets {
		all.AddFlagSet(set)
	}
	err := ParseEach(all, arguments)
	all.Visit(func(flag *pflag.Flag) {
		if flag.Name == "logging-format" || strings.HasPrefix(flag.Name, "log-") {
			err = errors.Join(err, fmt.Errorf("--%s cannot be set, because knarr writes the log", flag.Name))
		}
	})
	return all, Invalid(daemon, err)
}

// New returns an empty set that spells flags as the daemons do, and prints nothing.
func New(daemon string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(daemon, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	return flags
}

// ParseEach goes on after a bad argument, so as to report all. Each has the form --name=value.
func ParseEach(flags *pflag.FlagSet, arguments []string) error {
	var errs []error
	for _, argument := range arguments {
		errs = append(errs, flags.Parse([]string{argument}))
	}
	return errors.Join(errs...)
}

// CheckTLS covers the settings that the daemons look at only once they listen.
func CheckTLS(cipherSuites []string, minVersion string) error {
	_, suitesErr := cliflag.TLSCipherSuites(cipherSuites)
	_, versionErr := cliflag.TLSVersion(minVersion)
	return errors.Join(suitesErr, versionErr)
}

// Invalid turns a daemon's complaint about its settings into one that says
// where to correct them. Nil stays nil.
func Invalid(daemon string, err error) error {
	if err == nil {
		return nil
	}
	return retry.Permanent(InvalidError{daemon, err})
}

// InvalidError is what Invalid returns.
type InvalidError struct {
	Daemon string
	Cause  error
}

func (e InvalidError) Error() string {
	return fmt.Sprintf("%s: %v: check the --%[1]s-arg values (`knarr config show` lists them)", e.Daemon, e.Cause)
}

func (e InvalidError) Unwrap() error { return e.Cause }
