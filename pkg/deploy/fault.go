package deploy

import (
	"errors"
	"fmt"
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
	reasonAdapt     reason = "AdaptationFailed"
	reasonConflict  reason = "Conflict"
	reasonImmutable reason = "ImmutableField"
	reasonCycle     reason = "DependencyCycle"

	reasonWaitingForAddon     reason = "WaitingForAddon"
	reasonWaitingForConfig    reason = "WaitingForConfig"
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

// faultf returns a fault that objectFault is yet to give a position.
func faultf(why reason, format string, args ...any) error {
	return &fault{reason: why, message: fmt.Sprintf(format, args...)}
}

// addFileFault notes a fault that is about the file as a whole.
func (p *pass) addFileFault(why reason, path, message string) {
	p.faults = append(p.faults, &fault{why, source.Position{File: path}, message})
}

// objectFault classifies an object's error, and adds the object's name and position.
func objectFault(object *source.Object, err error) *fault {
	result := &fault{reason: reasonApply, position: object.Position, message: err.Error()}
	var known *fault
	switch {
	case errors.As(err, &known):
		result.reason, result.message = known.reason, known.message
	case errors.As(err, new(live.ImmutableError)):
		result.reason = reasonImmutable
	case live.IsWrongKind(err):
		result.reason = reasonValidate
	case live.IsNoKind(err):
		result.reason = reasonWaitingForKind
	case live.IsNoNamespace(err):
		result.reason = reasonWaitingForNamespace
	case apierrors.IsConflict(err):
		result.reason = reasonWaitingForObject
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		result.reason = reasonValidate
	}
	result.message = object.Kind.Kind + " " + object.Name + ": " + result.message
	return result
}

// fileFault classifies the error of a file that could not be read or parsed.
func fileFault(path string, err error) *fault {
	result := &fault{reason: reasonParse, position: source.Position{File: path}, message: err.Error()}
	if located, ok := errors.AsType[*source.Error](err); ok {
		result.position, result.message = located.Position, located.Cause.Error()
	}
	if errors.As(err, new(*fs.PathError)) {
		result.reason = reasonRead
	}
	return result
}
