package helm

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestTheControllerDoesNotSeeAJobsPodSettings(t *testing.T) {
	const settings = `{"nodeSelector": {"a": "b"}, "tolerations": [{"key": "c"}], "proxy": {"httpProxy": "http://p"}}`
	for _, isBootstrap := range []bool{false, true} {
		job := controllersJob("apps")
		job.Spec.Template.Spec.HostNetwork = isBootstrap
		want := job.Spec.Template.Spec.DeepCopy()
		if _, err := place([]runtime.Object{job}); err != nil {
			t.Fatal(err)
		}
		err := setJobPod(job, settings)
		pod := job.Spec.Template.Spec
		if err != nil || (pod.NodeSelector["a"] == "") != isBootstrap || pod.Tolerations[2].Key != "c" ||
			pod.Containers[0].Env[2].Value != settings || pod.Containers[0].Env[3].Name != "HTTP_PROXY" {
			t.Errorf("got %+v, %v", pod, err)
		}
		if got := unplaced(job).Spec.Template.Spec; !equality.Semantic.DeepEqual(got, *want) {
			t.Errorf("the controller sees %+v, want %+v", got, want)
		}
	}
}
