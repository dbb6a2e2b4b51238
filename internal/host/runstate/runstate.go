// Package runstate is the file in which a running knarr reports its state to other programs.
// Other versions read its file, so fields are only added.
package runstate

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host/datadir"
)

// RotationSignal has a running knarr start its children again, with new certificates.
const RotationSignal = syscall.SIGUSR1

const file = datadir.RunDir + "/state.json"

// State describes the latest run since the boot.
type State struct {
	PID      int       `json:"pid"`
	Started  time.Time `json:"started"`
	Role     string    `json:"role"`
	Version  string    `json:"version"`
	DataDir  string    `json:"dataDir"`
	NodeName string    `json:"nodeName"`
	// Binary leads to the running version while it runs, whatever has become of its file.
	Binary string `json:"binary"`
	// Fingerprint identifies the configuration that it was started with.
	Fingerprint string  `json:"fingerprint"`
	Children    []Child `json:"children"`
	// Rootless says that the pods end with this run.
	Rootless bool `json:"rootless,omitempty"`
	// Failure is why it exited.
	Failure string `json:"failure,omitempty"`

	// Running is found out when the file is read.
	Running bool `json:"-"`
}

// Child is one of the supervisor's processes.
type Child struct {
	Name       string    `json:"name"`
	Ready      bool      `json:"ready"`
	Exits      int       `json:"exits"`
	LastExit   time.Time `json:"lastExit,omitzero"`
	LastReason string    `json:"lastReason,omitempty"`
	// PID is 0 between runs.
	PID int `json:"pid,omitempty"`
	// Silence is why it does not answer the supervisor.
	Silence string `json:"silence,omitempty"`
}

// Read returns the zero State if knarr has not run.
func Read() State {
	s, found := atomicfile.ReadJSON[State](file)
	s.Running = found && s.PID == datadir.Holder()
	return s
}

// Ready reports whether all components are up.
func (s State) Ready() bool {
	isDown := func(c Child) bool { return !c.Ready || c.Silence != "" }
	return s.Running && len(s.Children) > 0 && !slices.ContainsFunc(s.Children, isDown)
}

// Writer belongs to the process that holds the host's lock.
type Writer struct {
	log   *slog.Logger
	mu    sync.Mutex
	state State
}

// Begin replaces the state of the last run.
func Begin(log *slog.Logger, first State) *Writer {
	first.PID, first.Started, first.Binary = os.Getpid(), time.Now(), fmt.Sprintf("/proc/%d/exe", os.Getpid())
	return Continue(log, first)
}

// Continue goes on from the state that the process's previous program left.
func Continue(log *slog.Logger, state State) *Writer {
	w := &Writer{log: log}
	w.Update(func(s *State) { *s = state })
	return w
}

// Current returns the state as last published.
func (w *Writer) Current() State {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.state
}

// Update changes the state and publishes it.
func (w *Writer) Update(change func(*State)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.state)
	if err := atomicfile.WriteJSON(file, w.state); err != nil {
		w.log.Warn("knarr status will be out of date: " + err.Error())
	}
}

// ChildHasStarted records a new run.
func (w *Writer) ChildHasStarted(name string, pid int) {
	w.updateChild(name, func(c *Child) { c.PID, c.Silence = pid, "" })
}

// ChildIsSilent records why a child does not answer, or with "" that it does.
func (w *Writer) ChildIsSilent(name, reason string) {
	w.updateChild(name, func(c *Child) { c.Silence = reason })
}

// ChildIsReady records that a child is up.
func (w *Writer) ChildIsReady(name string) { w.updateChild(name, func(c *Child) { c.Ready = true }) }

// ChildHasEnded records an end that was not asked for.
func (w *Writer) ChildHasEnded(name, reason string) {
	w.updateChild(name, func(c *Child) {
		*c = Child{Name: name, Exits: c.Exits + 1, LastExit: time.Now(), LastReason: reason}
	})
}

func (w *Writer) updateChild(name string, change func(*Child)) {
	w.Update(func(s *State) {
		if i := slices.IndexFunc(s.Children, func(c Child) bool { return c.Name == name }); i >= 0 {
			change(&s.Children[i])
		}
	})
}
