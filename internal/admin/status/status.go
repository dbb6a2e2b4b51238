// Package status says how knarr fares on this host and in its cluster.
package status

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"knarr/internal/admin/installed"
	"knarr/internal/host"
	"knarr/internal/options"
	"knarr/internal/release/version"
)

// Report is the output of knarr status.
type Report struct {
	Role     string   `json:"role"`
	Version  string   `json:"version"`
	Running  bool     `json:"running"`
	Healthy  bool     `json:"healthy"`
	Findings Findings `json:"findings"`
}

type survey struct {
	installed.Host
	Findings
}

// Take looks at the host first, so that there is an answer without the API.
func Take(ctx context.Context, h installed.Host) Report {
	s := &survey{Host: h}
	s.process(ctx)
	s.memory()
	s.components()
	if h.State.Running {
		s.cluster(ctx)
	}
	if h.Role == options.Server {
		s.datastore(ctx)
		s.snapshots(ctx)
	}
	s.nodeDisks()
	s.certificates()
	s.registries()
	s.Sort()
	report := Report{
		Role: h.Role.String(), Version: version.Number(),
		Running: h.State.Running, Healthy: !s.Failed(), Findings: s.Findings,
	}
	if h.State.Running {
		report.Version = h.State.Version
	}
	return report
}

func (s *survey) logStep() string {
	if s.HasService() {
		return s.Service.Manager().LogCommand()
	}
	return "read knarr's output"
}

func (s *survey) restartStep() string {
	if s.HasService() {
		return s.Service.Manager().RestartCommand()
	}
	return "restart knarr"
}

func (s *survey) process(ctx context.Context) {
	state := s.State
	switch {
	case state.Running && host.ActivityOf(state.PID) == host.Stopped:
		s.Fail("knarr", "a signal has stopped it, so it restarts nothing", fmt.Sprint("kill -CONT ", state.PID))
	case state.Running:
		s.Pass("knarr", fmt.Sprintf("%s %s, up for %s", state.Role,
			state.Version, time.Since(state.Started).Round(time.Second)))
	case state.Failure != "":
		s.Fail("knarr", "it exited: "+state.Failure, s.logStep())
	case s.HasService():
		s.Fail("knarr", "it is not running", s.Service.Manager().StartCommand())
	default:
		s.Fail("knarr", "it is not running, and not installed as a service", "knarr install")
	}
	if state.Running && len(state.Children) == 0 {
		s.Fail("components", cmp.Or(s.lastWait(ctx), "not started yet"), s.logStep())
	}
	if !s.HasService() {
		// Flags that were given by hand are not known here.
		return
	}
	if s.ConfigErr != nil {
		s.Fail("config", s.ConfigErr.Error(), "correct it before the next start")
	} else if state.Running && state.Fingerprint != s.Config.Fingerprint() {
		s.Warn("config", "it differs from the one that knarr was started with", s.restartStep())
	}
}

func (s *survey) lastWait(ctx context.Context) (reason string) {
	if s.HasService() {
		for _, line := range s.Service.Manager().Log(ctx, s.State.Started) {
			if i := strings.Index(line, "waiting for"); i >= 0 {
				reason = line[i:]
			}
		}
	}
	return reason
}

func (s *survey) components() {
	const recent = 10 * time.Minute
	var up []string
	for _, child := range s.State.Children {
		ended := fmt.Sprintf("ended %d times, last at %s: %s", child.Exits,
			child.LastExit.Format(time.DateTime), child.LastReason)
		switch {
		case !s.State.Running:
		case host.ActivityOf(child.PID) == host.Stopped:
			s.Fail("components", child.Name+" does not answer: a signal has stopped it", "wait for knarr to restart it")
		case child.Silence != "":
			s.Fail("components", child.Name+" does not answer: "+child.Silence, s.logStep())
		case !child.Ready && child.Exits > 0:
			s.Fail("components", child.Name+" is down; it "+ended, s.logStep())
		case !child.Ready:
			s.Fail("components", child.Name+" is not ready yet", s.logStep())
		case time.Since(child.LastExit) < recent:
			s.Warn("components", child.Name+" is up, but "+ended, s.logStep())
		default:
			up = append(up, child.Name)
		}
	}
	if len(up) > 0 {
		s.Pass("components", strings.Join(up, ", "))
	}
}
