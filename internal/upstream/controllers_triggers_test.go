package upstream

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	manager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/pkg/controller/apis/config"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"

	"knarr/internal/base/wakeup"
)

func TestWhatStartsAController(t *testing.T) {
	mounting := func(source corev1.VolumeSource) *corev1.Pod {
		return &corev1.Pod{Spec: corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: source}}}}
	}
	volume := func(source corev1.PersistentVolumeSource) *corev1.PersistentVolume {
		return &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{PersistentVolumeSource: source}}
	}
	tainted := func(effect corev1.TaintEffect) *corev1.Node {
		return &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Effect: effect}}}}
	}
	disrupted := corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: "True"}}}
	for _, test := range []struct {
		resource string
		object   runtime.Object
		want     string
	}{
		{"pods", mounting(corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{}}), ""},
		{"pods", mounting(corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{}}), "persistentvolume-attach-detach"},
		{"pods", mounting(corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}), "ephemeral-volume"},
		{"pods", &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{"batch.kubernetes.io/job-tracking"}}}, "job"},
		{"pods", &corev1.Pod{Status: disrupted}, "disruption"},
		{"pods", &corev1.Pod{Spec: corev1.PodSpec{ResourceClaims: []corev1.PodResourceClaim{{}}}}, "resourceclaim"},
		{"nodes", tainted(corev1.TaintEffectNoSchedule), ""},
		{"nodes", tainted(corev1.TaintEffectNoExecute), "taint-eviction"},
		{
			"nodes", &corev1.Node{Status: corev1.NodeStatus{VolumesAttached: []corev1.AttachedVolume{{}}}},
			"persistentvolume-attach-detach",
		},
		{
			"persistentvolumes", volume(corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{}}),
			"persistentvolume-binder persistentvolume-protection",
		},
		{
			"persistentvolumes", volume(corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{}}),
			"persistentvolume-attach-detach persistentvolume-binder persistentvolume-protection",
		},
		{"secrets", &corev1.Secret{Type: corev1.SecretTypeOpaque}, ""},
		{"secrets", &corev1.Secret{Type: corev1.SecretTypeServiceAccountToken}, "serviceaccount-token"},
		{"validatingadmissionpolicies", &admissionv1.ValidatingAdmissionPolicy{}, ""},
		{
			"validatingadmissionpolicies", &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Generation: 1}},
			"validatingadmissionpolicy-status",
		},
	} {
		var started []string
		for name, triggers := range controllerTriggers(&config.KubeControllerManagerConfiguration{}) {
			fires := func(t trigger) bool { return t.resource.Resource == test.resource && t.matches(test.object) }
			if slices.ContainsFunc(triggers, fires) {
				started = append(started, strings.TrimSuffix(name, "-controller"))
			}
		}
		slices.Sort(started)
		if got := strings.Join(started, " "); got != test.want {
			t.Errorf("%v starts %q, want %q", test.object, got, test.want)
		}
	}
}

func TestTriggersNameWhatUpstreamHas(t *testing.T) {
	var settings config.KubeControllerManagerConfiguration
	settings.GarbageCollectorController.EnableGarbageCollector = true
	factory := informers.NewSharedInformerFactory(nil, 0)
	accounts := []string{""}
	for _, binding := range bootstrappolicy.NamespaceRoleBindings()[metav1.NamespaceSystem] {
		accounts = append(accounts, binding.Subjects[0].Name)
	}
	for _, binding := range bootstrappolicy.ControllerRoleBindings() {
		accounts = append(accounts, binding.Subjects[0].Name)
	}
	for name, triggers := range controllerTriggers(&settings) {
		if !slices.Contains(accounts, accountOf(name)) {
			t.Errorf("the account %s of the %s has no role", accountOf(name), name)
		}
		if !slices.Contains(manager.KnownControllers(), name) {
			t.Errorf("there is no %s", name)
		}
		for _, trigger := range triggers {
			if _, err := factory.ForResource(trigger.resource); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestDeferredControllerWaitsAndRetries(t *testing.T) {
	for matches, want := range map[bool]int32{false: 0, true: 2} {
		synctest.Test(t, func(t *testing.T) {
			var builds, runs atomic.Int32
			factory := runningNodes(t)
			controller := &deferredController{
				common:   manager.ControllerContext{InformerFactory: factory, ObjectOrMetadataInformerFactory: factory},
				building: &sync.Mutex{}, needed: wakeup.New(),
				build: func(context.Context, manager.ControllerContext) (func(context.Context), error) {
					if builds.Add(1) == 1 {
						return nil, errors.New("the API is away")
					}
					return func(context.Context) { runs.Add(1) }, nil
				},
			}
			err := controller.watch(some(corev1.SchemeGroupVersion, "nodes", func(*corev1.Node) bool { return matches }))
			if err != nil {
				t.Fatal(err)
			}
			go controller.Run(t.Context())
			<-time.After(time.Minute)
			if builds.Load() != want || runs.Load() != want/2 {
				t.Errorf("if matches is %v, it is built %d times and run %d times", matches, builds.Load(), runs.Load())
			}
		})
	}
}
