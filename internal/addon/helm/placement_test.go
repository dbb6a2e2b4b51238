package helm

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rancher/wrangler/v3/pkg/apply"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
)

func TestPlacedNamesAreValidAndDistinct(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	label := func(longest int) string {
		return "a" + strings.Repeat([]string{"a", "-"}[random.IntN(2)], random.IntN(longest-1)) + "b"
	}
	sources := map[string]string{}
	for range 5000 {
		namespace, name := label(63), installJobPrefix+label(20)+[]string{"", "." + label(20)}[random.IntN(2)]
		placed, source := placedName(namespace, name), namespace+"/"+name
		if problems := append(validation.IsDNS1123Subdomain(placed),
			validation.IsValidLabelValue(placed)...); len(problems) > 0 {
			t.Fatalf("%s becomes %s: %v", source, placed, problems)
		}
		if other, taken := sources[placed]; taken && other != source {
			t.Fatalf("%s and %s both become %s", source, other, placed)
		}
		sources[placed] = source
	}
}

func controllersJob(namespace string) *batchv1.Job {
	secret := func(name string) corev1.VolumeProjection {
		return corev1.VolumeProjection{
			Secret: &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
		}
	}
	configMap := func(name string) corev1.VolumeSource {
		return corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
		}
	}
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "helm-install-web",
		Annotations: map[string]string{
			apply.LabelGVK: chartKind().String(), apply.LabelNamespace: namespace, apply.LabelName: "web",
		}}}
	job.Spec.Template.Spec = corev1.PodSpec{ServiceAccountName: "helm-web", Volumes: []corev1.Volume{
		{VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			Sources: []corev1.VolumeProjection{secret("chart-values-web"), secret("mine")},
		}}},
		{VolumeSource: configMap("chart-content-web")},
		{VolumeSource: configMap("authorities")},
		{VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "login"}}},
	}}
	job.Spec.Template.Spec.Containers = []corev1.Container{{Env: []corev1.EnvVar{{Name: "NAME", Value: "web"}}}}
	return job
}

func TestPlaceLeavesNothingBesideTheChart(t *testing.T) {
	job := controllersJob("apps")
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "helm-web"}}
	placed, err := place([]runtime.Object{&rbacv1.ClusterRoleBinding{}, account, job})
	if err != nil || len(placed) != 2 {
		t.Fatalf("got %d objects and %v, want all but the binding", len(placed), err)
	}
	if got, want := job.Namespace+"/"+job.Name, "kube-system/apps.helm-install-web"; got != want {
		t.Errorf("the Job is %s, want %s", got, want)
	}
	owner, _ := ownerOf(job)
	subject := binding(owner).Subjects[0]
	if subject.Namespace != account.Namespace || subject.Name != account.Name ||
		job.Spec.Template.Spec.ServiceAccountName != account.Name {
		t.Errorf("the account is %s/%s, but %v is bound and the Job uses %s",
			account.Namespace, account.Name, subject, job.Spec.Template.Spec.ServiceAccountName)
	}
	for _, reference := range references(job) {
		if !strings.HasPrefix(*reference.name, "apps.") {
			t.Errorf("the Job would use kube-system's own %s", *reference.name)
		}
	}
	got, want := unplaced(job).Spec.Template.Spec, controllersJob("apps").Spec.Template.Spec
	if !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("the controller is shown %v, want %v", got, want)
	}
}

func TestAPlacedJobInstallsBesideItsChart(t *testing.T) {
	job := controllersJob("apps")
	if _, err := place([]runtime.Object{job}); err != nil {
		t.Fatal(err)
	}
	if env := job.Spec.Template.Spec.Containers[0].Env; !slices.Contains(env,
		corev1.EnvVar{Name: "HELM_NAMESPACE", Value: "apps"}) {
		t.Errorf("with %v, the helm command would install into kube-system", env)
	}
}

func TestPlaceKeepsAJobInKubeSystem(t *testing.T) {
	job := controllersJob("kube-system")
	if _, err := place([]runtime.Object{job}); err != nil ||
		!equality.Semantic.DeepEqual(unplaced(job), controllersJob("kube-system")) {
		t.Errorf("got %v and %v, want no change", job, err)
	}
}

func TestLongJobNamesFitInKubeSystem(t *testing.T) {
	for length := 1; length <= maxReleaseName; length++ {
		name := installJobPrefix + strings.Repeat("a", length)
		placed := placedJobName(jobNamespace, name)
		fits := len(name) <= validation.LabelValueMaxLength
		// The controller looks a Job up by its placed name too.
		if len(validation.IsValidLabelValue(placed)) > 0 || fits != (placed == name) ||
			placedJobName(jobNamespace, placed) != placed {
			t.Errorf("%s becomes %s", name, placed)
		}
	}
}

func TestPlaceRefusesOtherClusterWideObjects(t *testing.T) {
	if _, err := place([]runtime.Object{&rbacv1.ClusterRole{}}); err == nil {
		t.Error("a ClusterRole would be applied")
	}
}
