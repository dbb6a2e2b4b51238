package datastore

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"knarr/internal/retry"
)

const (
	probeInterval = time.Second
	// probeTimeout outlasts the election of an etcd leader.
	probeTimeout   = 3 * time.Second
	remindInterval = time.Minute
)

// Probe asks the store, and etcd's quorum, for an answer.
func (s *Store) Probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, _, err := s.Get(ctx, "/knarr/probe")
	return err
}

// Monitor logs each outage and calls lost at its start, until ctx ends.
func (s *Store) Monitor(ctx context.Context, log *slog.Logger, lost func()) error {
	var since, reported time.Time
	for retry.Pause(ctx, probeInterval) {
		switch err := s.Probe(ctx); {
		case ctx.Err() != nil:
		case err == nil && !since.IsZero():
			log.Info(fmt.Sprintf("the datastore is back after %s", time.Since(since).Round(time.Second)))
			since, reported = time.Time{}, time.Time{}
		case err != nil && time.Since(reported) > remindInterval:
			outlook := "pods keep running, and knarr keeps trying"
			if !s.Kind.IsExternal() {
				// The cause may be this host's full disk, over which the kubelet evicts pods.
				outlook = "knarr keeps trying"
			}
			log.Error(fmt.Sprintf("the datastore (%s) is away; %s: %v", s.Kind, outlook, err))
			if reported = time.Now(); since.IsZero() {
				since = reported
				lost()
			}
		}
	}
	return nil
}
