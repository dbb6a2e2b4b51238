// Package podsettings gives pods the node selector, tolerations, images and proxy of an
// AddonConfig. The deployer, the Helm controller and a chart's Job all use it.
package podsettings

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	knarrv1 "knarr/pkg/apis/knarr/v1"
)

const (
	// Annotation on a HelmChart holds, as JSON, the settings of its Job and of its release's pods.
	Annotation = "knarr.io/pod-settings"
	// Variable passes that JSON to the program in the Job.
	Variable = "KNARR_POD_SETTINGS"
)

// Parse reads the value of Annotation or Variable.
func Parse(text string) (settings knarrv1.PodSettings, err error) {
	if err := json.Unmarshal([]byte(text), &settings); err != nil {
		return settings, fmt.Errorf("the annotation %s is not valid: %w", Annotation, err)
	}
	return settings, nil
}

// IsEmpty reports whether the settings change nothing.
func IsEmpty(settings knarrv1.PodSettings) bool {
	return len(settings.NodeSelector)+len(settings.Tolerations)+len(settings.RegistryRewrites) == 0 &&
		settings.Proxy == nil
}

// PodOf returns the pod spec in an object, or nil. It goes by shape, to find those of custom workloads too.
func PodOf(object map[string]any) map[string]any {
	paths := [][]string{{"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}}
	if object["apiVersion"] == "v1" {
		paths = append(paths, []string{"spec"}, []string{"template", "spec"})
	}
	for _, path := range paths {
		value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
		if pod, _ := value.(map[string]any); pod["containers"] != nil {
			return pod
		}
	}
	return nil
}

// Apply changes a pod spec in place. It leaves malformed fields for the API to refuse.
func Apply(settings knarrv1.PodSettings, pod map[string]any) error {
	for key, value := range settings.NodeSelector {
		if pod["nodeSelector"] == nil {
			pod["nodeSelector"] = map[string]any{}
		}
		if selector, ok := pod["nodeSelector"].(map[string]any); ok {
			selector[key] = value
		}
	}
	for _, toleration := range settings.Tolerations {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&toleration)
		if err != nil {
			return err
		}
		isSame := func(other map[string]any) bool { return reflect.DeepEqual(other, fields) }
		if !slices.ContainsFunc(mapsIn(pod["tolerations"]), isSame) {
			appendTo(pod, "tolerations", fields)
		}
	}
	for _, container := range slices.Concat(mapsIn(pod["initContainers"]), mapsIn(pod["containers"])) {
		rewriteField(settings.RegistryRewrites, container, "image")
		if settings.Proxy != nil {
			setProxy(*settings.Proxy, container)
		}
	}
	for _, volume := range mapsIn(pod["volumes"]) {
		image, _ := volume["image"].(map[string]any)
		rewriteField(settings.RegistryRewrites, image, "reference")
	}
	return nil
}

// setProxy sets both spellings, since programs differ in which one they read.
func setProxy(proxy knarrv1.Proxy, container map[string]any) {
	for _, variable := range []struct{ name, value string }{
		{"HTTP_PROXY", proxy.HTTPProxy}, {"HTTPS_PROXY", proxy.HTTPSProxy},
		{"NO_PROXY", strings.Join(proxy.NoProxy, ",")},
	} {
		if variable.value != "" {
			setVariable(container, variable.name, variable.value)
			setVariable(container, strings.ToLower(variable.name), variable.value)
		}
	}
}

func setVariable(container map[string]any, name, value string) {
	found := false
	for _, variable := range mapsIn(container["env"]) {
		if variable["name"] == name {
			delete(variable, "valueFrom")
			variable["value"], found = Literal(value), true
		}
	}
	if !found {
		appendTo(container, "env", map[string]any{"name": name, "value": Literal(value)})
	}
}

// Literal escapes text for a container's variables and arguments, in which the
// kubelet would expand $(NAME) and turn $$ into $.
func Literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func appendTo(fields map[string]any, key string, item map[string]any) {
	if list, ok := fields[key].([]any); ok || fields[key] == nil {
		fields[key] = append(list, item)
	}
}

func mapsIn(list any) (found []map[string]any) {
	items, _ := list.([]any)
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok {
			found = append(found, fields)
		}
	}
	return found
}
