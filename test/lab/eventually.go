package lab

import (
	"errors"
	"fmt"
	"os"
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
