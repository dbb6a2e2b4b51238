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
	probeKey      = "/knarr/probe"
	probeInterval = time.Second
	// probeTimeout outlasts the election of an etcd leader.
	probeTimeout = 3 * time.Second
	// After etcd has refused connections for longAbsence, the apiserver's clients wait over
	// ten seconds between attempts. That backoff grows to two minutes, and cannot be set.
	longAbsence = 20 * time.Second
)

// ErrBackAfterLong says that a new apiserver would reach etcd sooner than the one that runs.
var ErrBackAfterLong = errors.New("etcd is back after a long absence")

// Probe asks the store, and etcd's quorum, for an answer.
func (s *Store) Probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, _, err := s.Get(ctx, probeKey)
	return err
}

// Monitor logs each outage and calls lost at its start, until ctx ends or it returns ErrBackAfterLong.
func (s *Store) Monitor(ctx context.Context, log *slog.Logger, lost func()) error {
	var current outage
	for retry.Pause(ctx, probeInterval) {
		err := s.Probe(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil:
			if s.refusesConnections() {
				current.noteRefusal()
			}
			if current.reminder.Due() {
				log.Error(fmt.Sprintf("the datastore (%s) is away; %s: %v", s.Kind, s.outlook(), err))
			}
			if current.since.IsZero() {
				current.since = time.Now()
				lost()
			}
		case !current.since.IsZero():
			log.Info(fmt.Sprintf("the datastore is back after %s", time.Since(current.since).Round(time.Second)))
			if current.lastRefusal.Sub(current.firstRefusal) > longAbsence {
				return ErrBackAfterLong
			}
			current = outage{}
		}
	}
	return nil
}

// outage is a run of failed probes. It is zero while the store answers.
type outage struct {
	since, firstRefusal, lastRefusal time.Time
	reminder                         retry.Reminder
}

func (o *outage) noteRefusal() {
	o.lastRefusal = time.Now()
	if o.firstRefusal.IsZero() {
		o.firstRefusal = o.lastRefusal
	}
}

func (s *Store) refusesConnections() bool {
	return s.Kind == EmbeddedEtcd && s.Client.ActiveConnection().GetState() == connectivity.TransientFailure
}

func (s *Store) outlook() string {
	if s.Kind.IsExternal() {
		return "pods keep running, and knarr keeps trying"
	}
	// The cause may be this host's full disk, over which the kubelet evicts pods.
	return "knarr keeps trying"
}
