package live

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// IsNoKind reports whether err is a NoKindError.
func IsNoKind(err error) bool { return errors.As(err, new(NoKindError)) }

// IsNoNamespace reports whether an object was refused because its namespace
// does not exist, or is being deleted.
func IsNoNamespace(err error) bool {
	var status *apierrors.StatusError
	return errors.As(err, &status) && (apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) ||
		apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces")
}

// IsImmutable reports whether an update was refused for changing a field that
// cannot change. The API has no code for that, only these wordings.
func IsImmutable(err error) bool {
	wordings := []string{
		"immutable", "may not change", "may not be changed", "cannot change",
		"updates to statefulset spec", "are forbidden", "pod updates may not",
	}
	return apierrors.IsInvalid(err) &&
		slices.ContainsFunc(wordings, func(wording string) bool { return strings.Contains(err.Error(), wording) })
}

// isApplyLimitation reports whether server-side apply refused an object that an
// update may accept, or will at least refuse in plain words.
func isApplyLimitation(err error) bool {
	// The field manager's errors have no reason. It takes no unknown field, and
	// no list that repeats a key.
	var status *apierrors.StatusError
	fromFieldManager := errors.As(err, &status) && status.ErrStatus.Code == http.StatusInternalServerError &&
		strings.HasPrefix(status.ErrStatus.Message, "failed to ")
	// It leaves null where it has emptied a map or list of a custom resource.
	leftNull := apierrors.IsInvalid(err) && strings.Contains(err.Error(), `Invalid value: "null"`)
	// It reads JSON as YAML, which allows fewer characters.
	notYAML := apierrors.IsBadRequest(err) && strings.Contains(err.Error(), "error decoding")
	return fromFieldManager || leftNull || notYAML || apierrors.IsUnsupportedMediaType(err)
}

type warningsKey struct{}

// CollectWarnings returns a context whose requests add the API's warnings, such
// as those about unknown fields, to a list.
func CollectWarnings(ctx context.Context, into *[]string) context.Context {
	return context.WithValue(ctx, warningsKey{}, into)
}

type warningCollector struct{}

func (warningCollector) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if into, collecting := ctx.Value(warningsKey{}).(*[]string); collecting && !slices.Contains(*into, text) {
		*into = append(*into, text)
	}
}
