package lab

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// Patience limits every wait. It is generous because it only ever delays a
// test that is going to fail.
const Patience = 2 * time.Minute

// Eventually polls check until it returns nil. After Patience it ends the test
// with the last error.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	must(t, "wait for "+what, poll(patience(), check))
}

// Runner is a host or a virtual machine.
type Runner interface{ TryRun(args ...string) Result }

// AwaitOutput repeats a shell command until it prints all that is wanted.
func AwaitOutput(t T, on Runner, command string, wanted ...string) {
	t.Helper()
	Eventually(t, command, func() error {
		output := on.TryRun("sh", "-c", command).Output()
		if i := slices.IndexFunc(wanted, func(part string) bool { return !strings.Contains(output, part) }); i >= 0 {
			return fmt.Errorf("%q is missing from:\n%s", wanted[i], output)
		}
		return nil
	})
}

// hopeless marks an error that more waiting will not cure.
type hopeless struct{ error }

func poll(limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil || errors.As(err, new(hopeless)) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("gave up after %s: %w", limit, err)
		}
		time.Sleep(pause)
	}
}

// patience lets KNARR_TEST_PATIENCE shorten waits for debugging, or lengthen them
// for an emulated machine.
func patience() time.Duration {
	if limit, err := time.ParseDuration(os.Getenv("KNARR_TEST_PATIENCE")); err == nil {
		return limit
	}
	return Patience
}
