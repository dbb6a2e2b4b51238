package live

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// ImmutableError says that a field that cannot change has changed, and that the
// object has not opted in to being replaced.
type ImmutableError struct {
	// Advice says what would allow the replacement, and at what cost.
	Advice string
	// Refusal is the API's answer to the update.
	Refusal error
}

func (e ImmutableError) Error() string {
	return fmt.Sprintf("a field that cannot change has changed. %s (%v)", e.Advice, e.Refusal)
}

// NeedsReplacing reports whether only a new object could get past this refusal
// of an update.
func NeedsReplacing(current *Object, refusal error) bool {
	return current != nil && (IsImmutable(refusal) || apierrors.IsInvalid(refusal) && isFinishedJob(current))
}

// MayReplace returns an ImmutableError, with the API's refusal of the update, unless an
// object with these declared annotations may take the place of current.
func (c *Cluster) MayReplace(ctx context.Context, annotations map[string]string, current *Object, refusal error) error {
	advice, err := c.replacementAdvice(ctx, annotations, current)
	if advice == "" {
		return err
	}
	return ImmutableError{Advice: advice, Refusal: refusal}
}

// replacementAdvice says what would allow the replacement, and at what cost. It is "" if nothing is lacking.
func (c *Cluster) replacementAdvice(
	ctx context.Context, annotations map[string]string, current *Object,
) (string, error) {
	var missing []string
	if annotations[k3sv1.ReplaceAnnotation] != "true" && !isFinishedJob(current) {
		missing = append(missing, k3sv1.ReplaceAnnotation+`: "true"`)
	}
	// The advice names the loss even if the object has agreed to it.
	undecided := current.DeepCopy()
	unstructured.RemoveNestedField(undecided.Object, "metadata", "annotations", k3sv1.PruneAnnotation)
	loss, err := c.NewLossChecker().Loss(ctx, undecided)
	if err != nil {
		return "", err
	}
	if loss != "" && !optedIn(annotations) {
		missing = append(missing, k3sv1.PruneAnnotation+`: "true"`)
	}
	switch {
	case len(missing) == 0:
		return "", nil
	case loss == "":
		return fmt.Sprintf("Undo that, or annotate it %s to have it deleted and created again", missing[0]), nil
	}
	return fmt.Sprintf("Undo that. Replacing it %s: to accept that, annotate it %s",
		loss, strings.Join(missing, " and ")), nil
}

func isFinishedJob(object *Object) bool {
	return object.GetAPIVersion() == "batch/v1" && object.GetKind() == "Job" &&
		(HasCondition(object, "Complete") || HasCondition(object, "Failed"))
}

// CheckReplacement reports whether the declared object could be created once
// current is gone. The API validates and admits before it looks at the name.
func (t Target) CheckReplacement(ctx context.Context, addon string, declared []byte, current *Object) error {
	_, err := t.Preview(ctx, addon, declared, nil)
	if err == nil || apierrors.IsAlreadyExists(err) || t.Kind == "Service" && blockedOnlyBy(current, err) {
		return nil
	}
	return err
}

// blockedOnlyBy reports whether a new Service was refused for asking for an
// address or port that the old one holds.
func blockedOnlyBy(service *Object, err error) bool {
	if !strings.Contains(err.Error(), "already allocated") {
		return false
	}
	held, _, _ := unstructured.NestedStringSlice(service.Object, "spec", "clusterIPs")
	ports, _, _ := unstructured.NestedSlice(service.Object, "spec", "ports")
	for _, port := range ports {
		if fields, ok := port.(map[string]any); ok && fields["nodePort"] != nil {
			held = append(held, fmt.Sprint(fields["nodePort"]))
		}
	}
	return slices.ContainsFunc(held, func(value string) bool { return strings.Contains(err.Error(), " "+value+":") })
}
