// Package helmjob is the program in the Jobs of helm-controller. It installs,
// upgrades or uninstalls one release.
package helmjob

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
)

const (
	terminationLog = "/dev/termination-log"
	// The kubelet keeps the end of a longer message, but the cause is at the start.
	maxMessageBytes = 2000
)

// Run does what the arguments and the environment ask. It does not catch
// SIGTERM: an interrupted release stays pending, from which the next job
// recovers, whereas a failed one is subject to the failure policy.
func Run(args []string) error {
	err := run(args)
	if err == nil {
		return nil
	}
	// The controller copies this into the HelmChart's status.
	message := err.Error()
	if len(message) > maxMessageBytes {
		message = strings.ToValidUTF8(message[:maxMessageBytes], "") + "..."
	}
	if file, openErr := os.OpenFile(terminationLog, os.O_WRONLY|os.O_TRUNC, 0); openErr == nil {
		_, writeErr := file.WriteString(message)
		return errors.Join(err, writeErr, file.Close())
	}
	return err
}

func run(args []string) error {
	request, err := parseRequest(args, os.Getenv)
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(os.Stdout, nil)).With("release", request.name)
	j, err := connect(request, log)
	if err != nil {
		return fmt.Errorf("connect to the API: %w", err)
	}
	ctx := context.Background()
	if request.uninstall {
		return j.removeEverywhere(ctx)
	}
	roots, err := trustedRoots()
	if err != nil {
		return RefusedError{err}
	}
	// Helm fetches a schema's $ref with the system's roots, and has no option for others.
	x509.SetFallbackRoots(roots)
	if err := j.move(ctx); err != nil {
		return err
	}
	// Leftovers go after a failure too: one may be its cause, and old revisions are forgotten.
	return cmp.Or(j.converge(), j.deleteLeftovers(ctx))
}
