package live

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// BecomesLocal reports whether an APIService that names a Service is now declared
// without one. It must then be deleted first: after an update, the aggregator would
// go on fetching its OpenAPI documents, and get the apiserver's own.
func BecomesLocal(current *Object, declared []byte) bool {
	if current == nil || current.GroupVersionKind().GroupKind().String() != "APIService.apiregistration.k8s.io" {
		return false
	}
	desired := &Object{}
	return desired.UnmarshalJSON(declared) == nil && namesService(current) && !namesService(desired)
}

func namesService(object *Object) bool {
	name, _, _ := unstructured.NestedString(object.Object, "spec", "service", "name")
	return name != ""
}
