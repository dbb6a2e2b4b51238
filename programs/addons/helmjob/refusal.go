package helmjob

import (
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// RefusedError is an error that lasts until someone changes the HelmChart or its values.
type RefusedError struct{ error }

func (e RefusedError) Unwrap() error { return e.error }

// IsRefusal tells such an error from one that may pass, like a server that is down.
func IsRefusal(err error) bool {
	if errors.As(err, new(RefusedError)) || apierrors.IsInvalid(err) {
		return true
	}
	// Helm flattens the errors of schemas and of templates into text.
	text := err.Error()
	if strings.Contains(text, "values don't meet the specifications of the schema") {
		return !strings.Contains(text, "failing loading")
	}
	return strings.Contains(text, "execution error at (")
}
