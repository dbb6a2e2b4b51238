package preflight

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"knarr/internal/base/args"
	"knarr/internal/upstream"
)

// namesInput matches a flag that names one file to read.
var namesInput = regexp.MustCompile(`^--[-a-z]*(?:file|config)=(/[^,]*)$`)

// daemon runs a daemon's own check if the user has arguments for it. knarr's own arguments are known to pass.
func (c *checker) daemon(option string, extra []string, check func() error) {
	if len(extra) == 0 || !c.argumentsAreWhole(option, extra) {
		return
	}
	err := check()
	if invalid, found := errors.AsType[upstream.InvalidArgumentsError](err); found {
		// The problem's file and line replace the wrapper's advice on where to look.
		c.note(option, invalid.Cause)
	} else if err != nil && !slices.Contains(c.complaints, err.Error()) {
		// The daemons share their feature gates, and each would repeat another's bad one.
		c.complaints = append(c.complaints, err.Error())
		c.note(option, err)
	}
}

// argumentsAreWhole is false if an argument has run into the next one, or names a missing file.
// The daemon would only repeat that, less clearly.
func (c *checker) argumentsAreWhole(option string, extra []string) bool {
	for _, argument := range args.Merge(nil, extra) {
		found := namesInput.FindStringSubmatch(argument)
		if found != nil && args.Name(argument) != "lock-file" && !c.review.HasFailed(option) {
			c.fileExists(option, found[1])
		}
	}
	return !c.review.HasFailed(option)
}

// fileExists skips the files that a start writes.
func (c *checker) fileExists(option, path string) {
	if path != "" && !c.isGenerated(path) {
		_, err := os.Stat(path)
		c.note(option, err)
	}
}

func (c *checker) isGenerated(path string) bool {
	server := c.Control.ServerDir()
	places := []string{
		c.Control.Runtime.TLSDir, filepath.Join(server, "cred"), filepath.Join(server, "etc"),
		c.Control.KubeConfigOutput, c.Node.AgentDir(),
	}
	return slices.ContainsFunc(places, func(place string) bool { return strings.HasPrefix(path+"/", place+"/") })
}
