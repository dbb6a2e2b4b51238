package addon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"knarr/cmd/command"
	"knarr/internal/addon/source"
	"knarr/internal/base/retry"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

const waitInterval = 500 * time.Millisecond

type progress struct {
	Name    string      `json:"name"`
	Ready   bool        `json:"ready"`
	State   k3sv1.State `json:"state"`
	Message string      `json:"message,omitempty"`
	// unparsable says that waiting cannot help.
	unparsable bool
}

// wait also follows this host's directory, so that a file that has only just
// been saved is waited for and its old status is not believed.
func wait(s session) error {
	ctx, cancel := context.WithTimeout(s.Context.Context, s.Duration("timeout"))
	defer cancel()
	s.Context.Context = ctx
	listings := make(chan source.Listing, 1)
	stopped := make(chan error, 1)
	go func() {
		stopped <- source.Watch(ctx, s.root, nil, func(listing source.Listing) {
			select {
			case <-listings:
			default:
			}
			listings <- listing
		})
	}()
	var listing source.Listing
	select {
	case listing = <-listings:
	case err := <-stopped:
		return errors.Join(err, ctx.Err())
	}

	shown := map[string]progress{}
	var states []progress
	var apiErr error
	for again := true; again; again = retry.Pause(ctx, waitInterval) {
		select {
		case listing = <-listings:
		default:
		}
		latest, err := s.currentProgress(listing)
		if err != nil {
			// The server may still be starting.
			if ctx.Err() == nil {
				apiErr = err
			}
			continue
		}
		states, apiErr = latest, nil
		s.showProgress(states, shown)
		parsable := func(state progress) bool { return !state.unparsable }
		broken := pending(slices.DeleteFunc(slices.Clone(states), parsable))
		if len(broken) > 0 {
			failed := fmt.Errorf("a file cannot be parsed:\n%s", strings.Join(broken, "\n"))
			return errors.Join(s.printResult(states), failed)
		}
		if len(pending(states)) == 0 {
			return s.printResult(states)
		}
	}
	timedOut := fmt.Errorf("not Ready after %s:\n%s", s.Duration("timeout"), strings.Join(pending(states), "\n"))
	return errors.Join(s.printResult(states), timedOut, apiErr)
}

// printResult prints only under -o json, since showProgress has printed the text.
func (s session) printResult(states []progress) error {
	return command.Print(s.Context, states, func(io.Writer) error { return nil })
}

func (s session) currentProgress(listing source.Listing) ([]progress, error) {
	addons, err := s.fetch()
	if err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, given := range s.Args().Slice() {
		names[s.nameOf(given, addons)] = true
	}
	if !s.Args().Present() {
		for name, file := range wanted(listing, addons) {
			// An emptied file counts as a deleted one.
			if addon := addons[name]; addon == nil || addon.Status.State != k3sv1.StateOrphaned || !file.IsEmpty() {
				names[name] = true
			}
		}
		inactive := []k3sv1.State{k3sv1.StateOrphaned, k3sv1.StateSkipped, k3sv1.StateDisabled}
		for name, addon := range addons {
			if !slices.Contains(inactive, addon.Status.State) {
				names[name] = true
			}
		}
	}
	lag, err := s.newLagCheck(listing, addons)
	if err != nil {
		return nil, err
	}
	var states []progress
	for _, name := range slices.Sorted(maps.Keys(names)) {
		state := progressOf(name, addons[name], listing.Files[name])
		if state.Ready {
			if why := lag.of(addons[name]); why != "" {
				state = progress{Name: name, State: k3sv1.StateWaiting, Message: why}
			}
		}
		states = append(states, state)
	}
	return states, nil
}

func progressOf(name string, addon *k3sv1.Addon, file *source.File) progress {
	if addon == nil || addon.Status.State == "" {
		return progress{Name: name, State: k3sv1.StateWaiting, Message: "the server has not read a file of this name yet"}
	}
	status := addon.Status
	holdsFile := func(held k3sv1.ServerContent) bool { return held.Checksum == file.Checksum }
	if file != nil && !slices.ContainsFunc(status.Servers, holdsFile) {
		return progress{Name: name, State: k3sv1.StateWaiting, Message: "the server has not seen the latest content"}
	}
	applied := meta.FindStatusCondition(status.Conditions, k3sv1.ConditionApplied)
	refused := status.State == k3sv1.StateFailed && applied != nil && applied.Reason == k3sv1.ReasonParseFailed
	return progress{
		Name: name, State: status.State, Message: status.Message,
		Ready: meta.IsStatusConditionTrue(status.Conditions, k3sv1.ConditionReady),
		// The file here may have been corrected since, or be half written.
		unparsable: refused && (file == nil || file.Err != nil),
	}
}

func (s session) showProgress(states []progress, shown map[string]progress) {
	for _, state := range states {
		if shown[state.Name] != state {
			shown[state.Name] = state
			fmt.Fprintf(s.App.ErrWriter, "[%d/%d] %s\n", len(states)-len(pending(states)), len(states), state)
		}
	}
}

func (p progress) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", p.Name, p.State, p.Message), ": ")
}

func pending(states []progress) []string {
	var lines []string
	for _, state := range states {
		if !state.Ready {
			lines = append(lines, state.String())
		}
	}
	return lines
}
