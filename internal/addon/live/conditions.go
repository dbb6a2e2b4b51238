package live

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
)

// Conditions returns an object's status conditions, if they have the usual form.
func Conditions(object *Object) []kstatus.BasicCondition {
	typed, err := kstatus.GetObjectWithConditions(object.Object)
	if err != nil {
		return nil
	}
	return typed.Status.Conditions
}

// HasCondition reports whether an object's condition of this type is true.
func HasCondition(object *Object, conditionType string) bool {
	return slices.ContainsFunc(Conditions(object), func(condition kstatus.BasicCondition) bool {
		return condition.Type == conditionType && condition.Status == corev1.ConditionTrue
	})
}
