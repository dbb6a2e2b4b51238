package datastore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/grpc/connectivity"

	"knarr/internal/base/retry"
)

const (
	probeInterval = time.Second
	// probeTimeout outlasts the election of an etcd leader.
	probeTimeout   = 3 * time.Second
	remindInterval = time.Minute
	// longAbsence of etcd leaves the apiserver's clients pausing for over ten seconds
	// between attempts to connect. The pause grows to two minutes, and cannot be set.
	longAbsence = 20 * time.Second
)

// ErrBackAfterLong says that a new apiserver would reach etcd sooner than the one that runs.
var ErrBackAfterLong = errors.New("etcd is back after a long absence")

// Probe asks the store, and etcd's quorum, for an answer.
func (s *Store) Probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, _, err := s.Get(ctx, "/knarr/probe")
	return err
}

// Monitor logs each outage and calls lost at its start, until ctx ends or it returns ErrBackAfterLong.
func (s *Store) Monitor(ctx context.Context, log *slog.Logger, lost func()) error {
	var since, reported, refusedSince time.Time
	var absence time.Duration
	for retry.Pause(ctx, probeInterval) {
		err := s.Probe(ctx)
		if err != nil && s.Kind == EmbeddedEtcd && s.Client.ActiveConnection().GetState() == connectivity.TransientFailure {
			if refusedSince.IsZero() {
				refusedSince = time.Now()
			}
			absence = time.Since(refusedSince)
		}
		switch {
		case ctx.Err() != nil:
		case err == nil && !since.IsZero():
			log.Info(fmt.Sprintf("the datastore is back after %s", time.Since(since).Round(time.Second)))
			if absence > longAbsence {
				return ErrBackAfterLong
			}
			since, reported, refusedSince, absence = time.Time{}, time.Time{}, time.Time{}, 0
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
