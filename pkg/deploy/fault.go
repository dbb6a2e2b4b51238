package deploy

import (
	"errors"
	"io/fs"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// reason is why a file is not applied. Those that end in ManifestFailed are
// also k3s's event reasons.
type reason string

const (
	reasonRead      reason = "ReadManifestFailed"
	reasonParse     reason = k3sv1.ReasonParseFailed
	reasonValidate  reason = "ValidateManifestFailed"
	reasonApply     reason = "ApplyManifestFailed"
	reasonConflict  reason = "Conflict"
	reasonImmutable reason = "ImmutableField"
	reasonCycle     reason = "DependencyCycle"

	reasonWaitingForAddon     reason = "WaitingForAddon"
	reasonWaitingForKind      reason = "WaitingForKind"
	reasonWaitingForNamespace reason = "WaitingForNamespace"
	reasonWaitingForObject    reason = "WaitingForObject"
	reasonWaitingForWriter    reason = "WaitingForWriter"
	reasonWaitingForServers   reason = "WaitingForServers"
	reasonWaitingForApply     reason = "WaitingForApply"
)

func (r reason) isWaiting() bool { return strings.HasPrefix(string(r), "Waiting") }

func (r reason) event() string {
	if strings.HasSuffix(string(r), "ManifestFailed") {
		return string(r)
	}
	return string(reasonApply)
}

// fault is one thing that keeps a file from being applied.
type fault struct {
	reason   reason
	position source.Position
	message  string
}

func (f *fault) Error() string { return f.position.String() + ": " + f.message }

func because(why reason, message string) error { return &fault{reason: why, message: message} }

// objectFault places the error of one object.
func objectFault(object *source.Object, err error) *fault {
	placed := &fault{reason: reasonApply, position: object.Position, message: err.Error()}
	var known *fault
	switch {
	case errors.As(err, &known):
		placed.reason, placed.message = known.reason, known.message
	case live.IsWrongKind(err):
		placed.reason = reasonValidate
	case live.IsNoKind(err):
		placed.reason = reasonWaitingForKind
	case live.IsNoNamespace(err):
		placed.reason = reasonWaitingForNamespace
	case apierrors.IsConflict(err):
		placed.reason = reasonWaitingForObject
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		placed.reason = reasonValidate
	}
	placed.message = object.Kind.Kind + " " + object.Name + ": " + placed.message
	return placed
}

// fileFault places the error of a file that could not be read or parsed.
func fileFault(path string, err error) *fault {
	placed := &fault{reason: reasonParse, position: source.Position{File: path}, message: err.Error()}
	var located *source.Error
	if errors.As(err, &located) {
		placed.position = located.Position
	}
	placed.message = strings.TrimPrefix(placed.message, placed.position.String()+": ")
	if errors.As(err, new(*fs.PathError)) {
		placed.reason = reasonRead
	}
	return placed
}
