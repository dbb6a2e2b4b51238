package adapt

import (
	"reflect"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/scheme"
)

// What a variable can be besides text.
const (
	asNumber  = "number"
	asBoolean = "boolean"
)

// numberPattern leaves out leading zeros, which YAML reads as octal.
var numberPattern = regexp.MustCompile(`^-?(0|[1-9]\d{0,17})(\.\d{1,18})?$`)

// field is what the Go type of a built-in kind says about a place in it.
type field struct {
	// kind is nil if nothing is known.
	kind reflect.Type
	// isExpanded says that the kubelet replaces $(NAME) and $$ there.
	isExpanded bool
}

func fieldAt(kind schema.GroupVersionKind, path fieldPath) field {
	typed, err := scheme.Scheme.New(kind)
	if err != nil {
		return field{}
	}
	found := field{kind: reflect.TypeOf(typed).Elem()}
	for _, key := range path {
		switch found.kind.Kind() {
		case reflect.Map, reflect.Slice:
			found.kind = found.kind.Elem()
		case reflect.Struct:
			found.isExpanded = found.kind == reflect.TypeFor[corev1.EnvVar]() && key == "value" ||
				found.kind == reflect.TypeFor[corev1.Container]() && (key == "command" || key == "args")
			found.kind = typeOfMember(found.kind, key)
		default:
			found.kind = nil
		}
		if found.kind == nil {
			return field{}
		}
		if found.kind.Kind() == reflect.Pointer {
			found.kind = found.kind.Elem()
		}
	}
	return found
}

func typeOfMember(structure reflect.Type, key string) reflect.Type {
	for _, member := range reflect.VisibleFields(structure) {
		if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); name == key && key != "" {
			return member.Type
		}
	}
	return nil
}

// takes says what a text must become to stand in the field, or "" if it stays text.
func (f field) takes(text string) string {
	if f.kind == nil {
		return ""
	}
	switch f.kind.Kind() {
	case reflect.Bool:
		return asBoolean
	case reflect.Int32, reflect.Int64:
		return asNumber
	}
	if f.kind == reflect.TypeFor[intstr.IntOrString]() && numberPattern.MatchString(strings.TrimSpace(text)) {
		return asNumber
	}
	return ""
}
