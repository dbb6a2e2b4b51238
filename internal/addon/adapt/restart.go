package adapt

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

const (
	// RestartAnnotation set to "true" has a workload's pods replaced when a ConfigMap or Secret of theirs changes.
	RestartAnnotation = "knarr.io/restart-on-change"
	// stampAnnotation on the pod template is what replaces them.
	stampAnnotation = "knarr.io/inputs-checksum"
)

func canRestart(kind schema.GroupVersionKind) bool {
	return kind.Group == "apps" && slices.Contains([]string{"Deployment", "DaemonSet", "StatefulSet"}, kind.Kind)
}

// WantsRestarts reports whether an object asks for a stamp.
func WantsRestarts(object *source.Object) bool {
	value := object.Annotations[RestartAnnotation]
	return value != "" && value != "false"
}

// Stamp returns a checksum of the ConfigMaps and Secrets that a workload's pods use, as an account reads
// them. It is "" while one that they need is missing, since new pods could not start.
func Stamp(
	ctx context.Context, cluster Cluster, as live.Account, workload *source.Object,
) (stamp string, inputs []k3sv1.Input, err error) {
	if !canRestart(workload.Kind) || workload.Annotations[RestartAnnotation] != "true" {
		return "", nil, errors.New(RestartAnnotation +
			` must be "true" or "false", on a Deployment, DaemonSet or StatefulSet`)
	}
	var typed struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}
	// The API reports fields that do not decode.
	_ = json.Unmarshal(workload.JSON, &typed)
	reader, sum, complete := &reader{cluster: cluster}, sha256.New(), true
	for _, used := range usedBy(typed.Spec.Template.Spec) {
		ref := coreReference(used.kind, workload.Key().Namespace, used.name)
		object, err := reader.readAs(ctx, as, ref)
		if err != nil {
			return "", reader.inputs, err
		}
		if object == nil {
			complete = complete && ptr.Deref(used.optional, false)
			continue
		}
		sum.Write(seal(object, used.contentIn(object)))
	}
	if !complete {
		return "", reader.inputs, nil
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil)), reader.inputs, nil
}

// StampOf returns the stamp that a workload has. The workload may be nil.
func StampOf(workload *live.Object) string {
	if workload == nil {
		return ""
	}
	return textAt(workload.Object, "spec", "template", "metadata", "annotations", stampAnnotation)
}

// Stamped returns a workload's JSON with a stamp, unless either is empty.
func Stamped(workload []byte, stamp string) []byte {
	if stamp == "" {
		return workload
	}
	fields, err := decode(workload)
	if err != nil {
		return workload
	}
	section(fields, "spec", "template", "metadata", "annotations")[stampAnnotation] = stamp
	return encode(fields)
}

// use is a pod's use of a ConfigMap or Secret.
type use struct {
	kind, name string
	optional   *bool
	// keys are empty if it uses all.
	keys []corev1.KeyToPath
}

func (u use) contentIn(object *live.Object) []byte {
	content := map[string]any{}
	for _, field := range []string{"data", "binaryData"} {
		values, _ := object.Object[field].(map[string]any)
		for key, value := range values {
			isKey := func(item corev1.KeyToPath) bool { return item.Key == key }
			if len(u.keys) == 0 || slices.ContainsFunc(u.keys, isKey) {
				content[key] = value
			}
		}
	}
	return encode(content)
}

func usedBy(pod corev1.PodSpec) (uses []use) {
	for _, volume := range pod.Volumes {
		uses = append(uses, usedByVolume(volume)...)
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, from := range container.EnvFrom {
			if ref := from.ConfigMapRef; ref != nil {
				uses = append(uses, use{"ConfigMap", ref.Name, ref.Optional, nil})
			}
			if ref := from.SecretRef; ref != nil {
				uses = append(uses, use{"Secret", ref.Name, ref.Optional, nil})
			}
		}
		for _, variable := range container.Env {
			from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if ref := from.ConfigMapKeyRef; ref != nil {
				uses = append(uses, use{"ConfigMap", ref.Name, ref.Optional, []corev1.KeyToPath{{Key: ref.Key}}})
			}
			if ref := from.SecretKeyRef; ref != nil {
				uses = append(uses, use{"Secret", ref.Name, ref.Optional, []corev1.KeyToPath{{Key: ref.Key}}})
			}
		}
	}
	return slices.DeleteFunc(uses, func(u use) bool { return u.name == "" })
}

func usedByVolume(volume corev1.Volume) (uses []use) {
	if ref := volume.ConfigMap; ref != nil {
		uses = append(uses, use{"ConfigMap", ref.Name, ref.Optional, ref.Items})
	}
	if ref := volume.Secret; ref != nil {
		uses = append(uses, use{"Secret", ref.SecretName, ref.Optional, ref.Items})
	}
	for _, projection := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
		if ref := projection.ConfigMap; ref != nil {
			uses = append(uses, use{"ConfigMap", ref.Name, ref.Optional, ref.Items})
		}
		if ref := projection.Secret; ref != nil {
			uses = append(uses, use{"Secret", ref.Name, ref.Optional, ref.Items})
		}
	}
	return uses
}
