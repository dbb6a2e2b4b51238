package supervisor

import (
	"encoding/json"
	"errors"
	"os"
	"syscall"

	"knarr/internal/base/retry"
)

// reportFD is the first descriptor after the standard three.
const reportFD = 3

type report struct {
	Ready     bool
	Error     string
	Permanent bool
	Outdated  bool
	Reload    bool
	// Beat marks the result of a check, which has an Error if it failed.
	Beat bool
}

// Outdated is an error that says that all the children need a new
// configuration. Run stops them and returns it.
type Outdated struct{ Reason string }

func (o Outdated) Error() string { return o.Reason }

// Reload is a child's request to be started again at once. It is no failure.
type Reload struct{ Reason string }

func (r Reload) Error() string { return r.Reason }

// Reporter is a child's pipe to its supervisor.
type Reporter struct{ pipe *os.File }

// NewReporter opens the pipe, and fails in a process that has no supervisor.
func NewReporter() (Reporter, error) {
	var stat syscall.Stat_t
	if syscall.Fstat(reportFD, &stat) != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFIFO {
		return Reporter{}, errors.New("this command is internal: run `knarr server` or `knarr agent`")
	}
	// A shim that inherited the pipe would hide the child's death.
	syscall.CloseOnExec(reportFD)
	return Reporter{os.NewFile(reportFD, "supervisor")}, nil
}

// Ready says that the child has started.
func (r Reporter) Ready() error { return json.NewEncoder(r.pipe).Encode(report{Ready: true}) }

// Beat gives the result of the child's check of itself, once each BeatInterval.
func (r Reporter) Beat(err error) error {
	beat := report{Beat: true}
	if err != nil {
		beat.Error = err.Error()
	}
	return json.NewEncoder(r.pipe).Encode(beat)
}

// Failed says why the child is about to exit. After an error marked by
// retry.Permanent in a child that has never been ready, the supervisor exits.
func (r Reporter) Failed(err error) error {
	failure := report{Error: err.Error(), Permanent: retry.IsPermanent(err), Reload: errors.As(err, new(Reload))}
	var outdated Outdated
	if errors.As(err, &outdated) {
		failure = report{Error: outdated.Reason, Outdated: true}
	}
	return json.NewEncoder(r.pipe).Encode(failure)
}
