package helm

import (
	"encoding/json"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"knarr/internal/addon/podsettings"
)

// originalPodAnnotation holds what a Job's pod had before it got the settings of an AddonConfig.
const originalPodAnnotation = "knarr.io/original-pod"

// originalPod has the fields that those settings change.
type originalPod struct {
	NodeSelector map[string]string   `json:"nodeSelector"`
	Tolerations  []corev1.Toleration `json:"tolerations"`
	Image        string              `json:"image"`
	Env          []corev1.EnvVar     `json:"env"`
}

// setJobPods gives the Job among what helm-controller is about to apply the pod settings of its chart.
func (w *watcher) setJobPods(objects []runtime.Object) ([]runtime.Object, error) {
	for _, object := range objects {
		job, isJob := object.(*batchv1.Job)
		if !isJob {
			continue
		}
		owner, _ := ownerOf(job)
		chart, err := w.charts.Cache().Get(owner.Namespace, owner.Name)
		if err == nil {
			err = setJobPod(job, chart.Annotations[podsettings.Annotation])
		}
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// setJobPod also passes the settings on to the Job's program, for the release's own pods.
func setJobPod(job *batchv1.Job, annotation string) error {
	if annotation == "" {
		return nil
	}
	settings, err := podsettings.Parse(annotation)
	if err != nil {
		return err
	}
	pod := &job.Spec.Template.Spec
	if pod.HostNetwork {
		// A bootstrap Job can only run on a server.
		settings.NodeSelector = nil
	}
	container := &pod.Containers[0]
	original, err := json.Marshal(originalPod{pod.NodeSelector, pod.Tolerations, container.Image, container.Env})
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, originalPodAnnotation, string(original))
	container.Env = append(container.Env, corev1.EnvVar{Name: podsettings.Variable, Value: podsettings.Literal(annotation)})
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	if err != nil {
		return err
	}
	if err := podsettings.Apply(settings, fields); err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(fields, pod)
}

// unsetJobPod undoes setJobPod.
func unsetJobPod(job *batchv1.Job) {
	var original originalPod
	pod := &job.Spec.Template.Spec
	if json.Unmarshal([]byte(job.Annotations[originalPodAnnotation]), &original) == nil {
		pod.NodeSelector, pod.Tolerations = original.NodeSelector, original.Tolerations
		pod.Containers[0].Image, pod.Containers[0].Env = original.Image, original.Env
	}
}
