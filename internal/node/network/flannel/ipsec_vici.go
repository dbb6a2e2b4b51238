package flannel

import (
	"context"
	"fmt"
	"time"

	"github.com/strongswan/govici/vici"

	"knarr/internal/base/retry"
)

// dialCharon waits for a charon that is starting.
func dialCharon(ctx context.Context) (*vici.Session, error) {
	for {
		charon, err := vici.NewSession(vici.WithSocketPath(viciSocket))
		if err == nil || !retry.Pause(ctx, 100*time.Millisecond) {
			return charon, err
		}
	}
}

type viciRequest interface {
	keyRequest | unloadRequest | initiateRequest | terminateRequest | map[string]ikeConnection
}

func tell[R viciRequest](ctx context.Context, charon *vici.Session, command string, request R) error {
	message, err := vici.MarshalMessage(request)
	if err == nil {
		_, err = charon.Call(ctx, command, message)
	}
	if err != nil {
		return fmt.Errorf("charon's %s: %w", command, err)
	}
	return nil
}

// tunnelState is ordered, since a connection may have several IKE sessions and the best one counts.
type tunnelState int

const (
	tunnelAbsent tunnelState = iota
	tunnelConnecting
	tunnelUp
)

// tunnelStates is by the connection's name.
func tunnelStates(ctx context.Context, charon *vici.Session) (map[string]tunnelState, error) {
	states := map[string]tunnelState{}
	for listed, err := range charon.CallStreaming(ctx, "list-sas", "list-sa", nil) {
		if err != nil {
			return nil, fmt.Errorf("charon's list-sas: %w", err)
		}
		for _, name := range listed.Keys() {
			if session, ok := listed.Get(name).(*vici.Message); ok {
				states[name] = max(states[name], stateOf(session))
			}
		}
	}
	return states, nil
}

func stateOf(session *vici.Message) tunnelState {
	children, _ := session.Get("child-sas").(*vici.Message)
	switch {
	case children != nil && len(children.Keys()) > 0:
		return tunnelUp
	case session.Get("state") == "CONNECTING":
		return tunnelConnecting
	}
	return tunnelAbsent
}
