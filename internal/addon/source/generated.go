package source

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Exports such as `kubectl get all -o yaml` include the objects that controllers
// make. Applied beside the controllers' own, they would be deleted or rewritten for ever.

func mayBeGenerated(kind schema.GroupKind) bool {
	return slices.Contains([]string{
		"Pod", "ReplicaSet.apps", "ControllerRevision.apps", "Job.batch", "EndpointSlice.discovery.k8s.io",
		"Endpoints", "Service", "ConfigMap", "DaemonSet.apps",
	}, kind.String())
}

// MakerOf names what makes an object by itself, or returns "" for one that a file may declare.
func MakerOf(kind schema.GroupKind, object metav1.Object) string {
	if !mayBeGenerated(kind) {
		return ""
	}
	namespace := cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
	isAPI := object.GetName() == "kubernetes" && namespace == metav1.NamespaceDefault
	labels, controller := object.GetLabels(), metav1.GetControllerOf(object)
	switch kind.Kind {
	case "ConfigMap":
		if object.GetName() == "kube-root-ca.crt" {
			return "Kubernetes"
		}
	case "DaemonSet":
		if labels["svccontroller.k3s.cattle.io/svcname"] != "" {
			return "k3s's load balancer"
		}
	case "Service", "Endpoints", "EndpointSlice":
		if isAPI || labels["endpoints.kubernetes.io/managed-by"] == "endpoint-controller" ||
			object.GetAnnotations()["endpoints.kubernetes.io/last-change-trigger-time"] != "" ||
			kind.Kind == "EndpointSlice" && controller != nil {
			return "Kubernetes"
		}
	default:
		if controller != nil {
			return controller.Kind + " " + controller.Name
		}
	}
	return ""
}

// withoutGenerated also returns a sentence on what it left out. It refuses to
// leave nothing, since such a file would count as Ready.
func withoutGenerated(objects []Object) (kept []Object, note string, err error) {
	var first Position
	var example string
	total := len(objects)
	kept = slices.DeleteFunc(objects, func(object Object) bool {
		var head metav1.PartialObjectMetadata
		head.Namespace, head.Name = object.Namespace, object.Name
		// A ConfigMap's name decides, which saves decoding its data.
		if mayBeGenerated(object.Kind.GroupKind()) && object.Kind.Kind != "ConfigMap" {
			// The API reports metadata that does not decode.
			_ = json.Unmarshal(object.JSON, &head)
		}
		maker := MakerOf(object.Kind.GroupKind(), &head)
		if maker != "" && example == "" {
			first, example = object.Position, object.Reference().String()+" is made by "+maker
		}
		return maker != ""
	})
	switch left := total - len(kept); {
	case left == 0:
		return kept, "", nil
	case len(kept) == 0:
		return nil, "", first.errorf("%s, and the file has only such objects: export the workload itself, "+
			"or remove the file", example)
	default:
		return kept, fmt.Sprintf("objects left out because controllers make them: %d (%s)", left, example), nil
	}
}
