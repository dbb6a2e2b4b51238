package live

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
)

// Canonical returns the same bytes for declarations of one object that mean the same.
func Canonical(declared []byte) []byte {
	object, err := decode(declared)
	if err != nil {
		return declared
	}
	object.SetNamespace("")
	normalize(object)
	// What was decoded from JSON can be encoded again.
	canonical, _ := json.Marshal(object.Object)
	return canonical
}

func decode(declared []byte) (*Object, error) {
	object := &Object{}
	if err := object.UnmarshalJSON(declared); err != nil {
		return nil, err
	}
	dropInstanceFields(object)
	return object, nil
}

// normalize drops the fields that say nothing, and puts the rest where the API
// keeps them. It reports whether the object fits its type, as far as that is known.
func normalize(object *Object) (fits bool) {
	delete(object.Object, "status")
	n := normalizer{fields: map[reflect.Type]map[string]reflect.Type{}}
	if typed, err := scheme.Scheme.New(object.GroupVersionKind()); err == nil {
		n.visit(object.Object, reflect.TypeOf(typed))
	} else {
		n.visit(object.Object["metadata"], reflect.TypeFor[metav1.ObjectMeta]())
	}
	return !n.misfit
}

// A normalizer walks an object beside its Go type, which alone tells an empty
// value that means something (storageClassName: "") from one that does not.
type normalizer struct {
	fields map[reflect.Type]map[string]reflect.Type
	misfit bool
}

func (n *normalizer) visit(value any, kind reflect.Type) {
	if kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
	}
	if reflect.PointerTo(kind).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		switch kind.Kind() {
		case reflect.Struct:
			n.visitStruct(value, kind)
		case reflect.Map:
			n.visitMap(value, kind.Elem())
		default:
			n.misfit = true
		}
	case []any:
		if kind.Kind() != reflect.Slice || isText(kind) {
			n.misfit = true
			return
		}
		for _, item := range value {
			n.visit(item, kind.Elem())
		}
	default:
		_, isString := value.(string)
		n.misfit = n.misfit || isString != isText(kind)
	}
}

func (n *normalizer) visitStruct(value map[string]any, kind reflect.Type) {
	fields := n.fieldsOf(kind)
	for name, child := range value {
		field, known := fields[name]
		if !known {
			n.misfit = true
			continue
		}
		if child != nil {
			n.visit(child, field)
		}
		if isUnset(child, field) {
			delete(value, name)
		}
	}
	switch kind {
	case reflect.TypeFor[corev1.Secret]():
		encodeStringData(value)
	case reflect.TypeFor[batchv1.JobSpec]():
		if isEmpty(value["selector"]) {
			// The API fills this one in.
			delete(value, "selector")
		}
	case reflect.TypeFor[corev1.PodSpec]():
		pairServiceAccount(value)
	case reflect.TypeFor[networkingv1.NetworkPolicySpec]():
		spellOutPolicyTypes(value)
	}
}

func (n *normalizer) visitMap(value map[string]any, element reflect.Type) {
	for key, child := range value {
		switch {
		case child != nil:
			n.visit(child, element)
		case isText(element):
			// The API reads it so, and a pod may need the key to exist.
			value[key] = ""
		default:
			delete(value, key)
		}
	}
}

func (n *normalizer) fieldsOf(kind reflect.Type) map[string]reflect.Type {
	if fields, known := n.fields[kind]; known {
		return fields
	}
	fields := map[string]reflect.Type{}
	for i := range kind.NumField() {
		field := kind.Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct {
			maps.Copy(fields, n.fieldsOf(field.Type))
		} else {
			fields[cmp.Or(name, field.Name)] = field.Type
		}
	}
	n.fields[kind] = fields
	return fields
}

func isText(kind reflect.Type) bool {
	return kind.Kind() == reflect.String || kind == reflect.TypeFor[[]byte]()
}

// isUnset reports whether the API takes a field's value as if it were left out.
func isUnset(value any, field reflect.Type) bool {
	if field.Kind() == reflect.Pointer || field == reflect.TypeFor[metav1.LabelSelector]() {
		// An empty selector selects everything.
		return value == nil
	}
	return isEmpty(value)
}

// encodeStringData does what the API would. No stored Secret has stringData, so
// a key that left it would stay in data.
func encodeStringData(secret map[string]any) {
	plain, _ := secret["stringData"].(map[string]any)
	data, isMap := secret["data"].(map[string]any)
	if len(plain) == 0 || !isMap && secret["data"] != nil {
		return
	}
	if !isMap {
		data = map[string]any{}
	}
	for key, value := range plain {
		if text, isString := value.(string); isString {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(plain, key)
		}
	}
	secret["data"] = data
	if len(plain) == 0 {
		delete(secret, "stringData")
	}
}

// pairServiceAccount sets the field and its old alias, since the API restores
// either from the other.
func pairServiceAccount(pod map[string]any) {
	for _, field := range []string{"serviceAccountName", "serviceAccount"} {
		if name, set := pod[field]; set {
			pod["serviceAccountName"], pod["serviceAccount"] = name, name
			return
		}
	}
}

// spellOutPolicyTypes sets the API's default, which would otherwise stay as it
// was at creation and leave egress rules that are added later without effect.
func spellOutPolicyTypes(policy map[string]any) {
	if policy["policyTypes"] != nil {
		return
	}
	policy["policyTypes"] = []any{string(networkingv1.PolicyTypeIngress)}
	if policy["egress"] != nil {
		policy["policyTypes"] = []any{string(networkingv1.PolicyTypeIngress), string(networkingv1.PolicyTypeEgress)}
	}
}
