// Package composehelper is what the pods of a Compose project ask of the built-in image that helps them start.
package composehelper

import (
	"errors"
	"slices"
	"strings"
)

// The image, the name that its program runs under, and that program's commands.
const (
	Image   = "localhost/knarr/compose:builtin"
	Program = "compose"

	// WaitCommand takes the arguments of a Wait.
	WaitCommand = "wait"
	// FillCommand takes pairs of a path in ImageDir, and the directory to copy it to if that is empty.
	FillCommand = "fill"
	// IdleCommand stands in as the main container of a pod that has only sidecars.
	IdleCommand = "idle"
)

// Where the program expects the service's image, and the service account's files.
const (
	ImageDir   = "/image"
	AccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// Condition is a condition of depends_on.
type Condition string

// The conditions.
const (
	Started   Condition = "started"
	Healthy   Condition = "healthy"
	Completed Condition = "completed"
)

// Wait is one dependency on a container of a Deployment or a Job in the same namespace.
type Wait struct {
	Workload  string
	IsJob     bool
	Container string
	Condition Condition
	// Optional lets the wait end without success.
	Optional bool
}

// Arguments returns the program's arguments, such as: wait deployment/db db healthy.
func (w Wait) Arguments() []string {
	kind := "deployment/"
	if w.IsJob {
		kind = "job/"
	}
	arguments := []string{WaitCommand, kind + w.Workload, w.Container, string(w.Condition)}
	if w.Optional {
		arguments = append(arguments, "optional")
	}
	return arguments
}

// ParseWait is the reverse of Arguments.
func ParseWait(arguments []string) (Wait, error) {
	var w Wait
	if len(arguments) >= 4 {
		kind, name, _ := strings.Cut(arguments[1], "/")
		w = Wait{name, kind == "job", arguments[2], Condition(arguments[3]), len(arguments) > 4}
	}
	if !slices.Equal(w.Arguments(), arguments) || !slices.Contains([]Condition{Started, Healthy, Completed}, w.Condition) {
		return Wait{}, errors.New("usage: wait deployment/NAME|job/NAME CONTAINER started|healthy|completed [optional]")
	}
	return w, nil
}
