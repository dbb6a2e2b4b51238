package live

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// fakeAPI stores objects through the apiserver's own field manager and schemas,
// with those of its defaults that get in the way of edits.
type fakeAPI struct {
	config  *rest.Config
	cluster *Cluster

	mu      sync.Mutex
	objects map[string][]byte
	// writes counts the requests that were no dry run, and applies those of them
	// that were server-side applies.
	writes, applies int
}

func newFakeAPI(t *testing.T) *fakeAPI {
	t.Helper()
	api := &fakeAPI{objects: map[string][]byte{}}
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	api.config = &rest.Config{Host: server.URL, QPS: -1}
	var err error
	api.cluster, err = NewCluster(api.config)
	if err != nil {
		t.Fatal(err)
	}
	return api
}

func servedKinds() []schema.GroupVersionKind {
	core := corev1.SchemeGroupVersion
	return []schema.GroupVersionKind{
		core.WithKind("Service"), core.WithKind("Secret"), core.WithKind("ConfigMap"),
		core.WithKind("PersistentVolumeClaim"),
		appsv1.SchemeGroupVersion.WithKind("Deployment"), appsv1.SchemeGroupVersion.WithKind("StatefulSet"),
		networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy"), core.WithKind("Pod"), core.WithKind("Node"),
		{Group: "autoscaling", Version: "v2", Kind: "HorizontalPodAutoscaler"},
	}
}

func (f *fakeAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	answer, err := f.answer(r)
	if err != nil {
		status := metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: err.Error()}
		if known := new(apierrors.StatusError); errors.As(err, &known) {
			status = known.ErrStatus
		}
		status.APIVersion, status.Kind = "v1", "Status"
		w.WriteHeader(int(status.Code))
		answer, _ = json.Marshal(status)
	}
	_, _ = w.Write(answer)
}

func (f *fakeAPI) answer(r *http.Request) ([]byte, error) {
	if r.URL.Path == "/api" || r.URL.Path == "/apis" {
		return []byte("{}"), nil
	}
	var served metav1.APIResourceList
	for _, kind := range servedKinds() {
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		if strings.HasSuffix(r.URL.Path, "/"+kind.GroupVersion().String()) &&
			strings.HasPrefix(r.URL.Path, "/apis") == (kind.Group != "") {
			served.APIResources = append(served.APIResources, metav1.APIResource{
				Name: resource.Resource, Kind: kind.Kind, Namespaced: true,
			})
		}
		_, name, matches := strings.Cut(r.URL.Path, "/"+resource.Resource)
		switch {
		case matches && r.Method != http.MethodGet:
			return f.write(r, kind)
		case matches && name == "":
			return f.list(kind, resource.Resource, r.Header.Get("Accept"))
		case matches && f.objects[r.URL.Path] != nil:
			return f.objects[r.URL.Path], nil
		}
	}
	if len(served.APIResources) == 0 {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, r.URL.Path)
	}
	return json.Marshal(served)
}

func (f *fakeAPI) list(kind schema.GroupVersionKind, resource, accept string) ([]byte, error) {
	items := []json.RawMessage{}
	for key, object := range f.objects {
		if path.Base(path.Dir(key)) == resource {
			items = append(items, object)
		}
	}
	if strings.Contains(accept, "PartialObjectMetadata") {
		kind = metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata")
	}
	return json.Marshal(map[string]any{
		"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind + "List", "items": items,
	})
}

func (f *fakeAPI) write(r *http.Request, kind schema.GroupVersionKind) ([]byte, error) {
	body, _ := io.ReadAll(r.Body)
	key, stored := r.URL.Path, f.objects[r.URL.Path]
	before, _ := scheme.Scheme.New(kind)
	before.GetObjectKind().SetGroupVersionKind(kind)
	after := before.DeepCopyObject()
	_ = json.Unmarshal(stored, before)
	fields, err := managedfields.NewDefaultFieldManager(applyconfigurations.NewTypeConverter(scheme.Scheme),
		scheme.Scheme, defaults{}, scheme.Scheme, kind, kind.GroupVersion(), "", nil)
	if err != nil {
		return nil, err
	}
	manager, patchType := cmp.Or(r.URL.Query().Get("fieldManager"),
		r.UserAgent()), types.PatchType(r.Header.Get("Content-Type"))
	switch patchType {
	case types.MergePatchType:
		body, err = jsonpatch.MergePatch(stored, body)
	case types.StrategicMergePatchType:
		body, err = strategicpatch.StrategicMergePatch(stored, body, after)
	}
	if patchType == types.ApplyPatchType {
		patch := &Object{}
		err = patch.UnmarshalJSON(body)
		if err == nil {
			after, err = fields.Apply(before, patch, manager, true)
		}
	} else if err = cmp.Or(err, json.Unmarshal(body, after)); err == nil {
		defaults{}.Default(after)
		after, err = fields.Update(before, after, manager)
	}
	err = cmp.Or(err, validate(after))
	if err != nil {
		return nil, err
	}
	object, _ := meta.Accessor(after)
	if old, _ := meta.Accessor(before); object.GetResourceVersion() != "" &&
		object.GetResourceVersion() != old.GetResourceVersion() {
		return nil, apierrors.NewConflict(schema.GroupResource{}, key, errors.New("it has changed"))
	}
	if r.Method == http.MethodPost {
		key += "/" + object.GetName()
		object.SetUID(types.UID(object.GetName()))
	}
	after.GetObjectKind().SetGroupVersionKind(kind)
	if r.URL.Query().Has("dryRun") {
		return json.Marshal(after)
	}
	f.writes++
	if patchType == types.ApplyPatchType {
		f.applies++
	}
	object.SetResourceVersion(fmt.Sprint(f.writes))
	f.objects[key], err = json.Marshal(after)
	return f.objects[key], err
}

func validate(object runtime.Object) error {
	deployment, is := object.(*appsv1.Deployment)
	if is && deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType &&
		deployment.Spec.Strategy.RollingUpdate != nil {
		return apierrors.NewBadRequest("rollingUpdate may not be specified")
	}
	return nil
}

type defaults struct{}

func (defaults) Default(object runtime.Object) {
	switch object := object.(type) {
	case *corev1.Service:
		for i := range object.Spec.Ports {
			port := &object.Spec.Ports[i]
			port.Protocol, port.TargetPort = cmp.Or(port.Protocol, corev1.ProtocolTCP), cmp.Or(port.TargetPort,
				intstr.FromInt32(port.Port))
		}
	case *corev1.Secret:
		for key, value := range object.StringData {
			if object.Data == nil {
				object.Data = map[string][]byte{}
			}
			object.Data[key] = []byte(value)
		}
		object.StringData = nil
	case *networkingv1.NetworkPolicy:
		if len(object.Spec.PolicyTypes) == 0 {
			object.Spec.PolicyTypes = []networkingv1.PolicyType{"Ingress", "Egress"}[:1+min(1, len(object.Spec.Egress))]
		}
	case *appsv1.Deployment:
		defaultDeployment(&object.Spec)
	}
}

func defaultDeployment(spec *appsv1.DeploymentSpec) {
	spec.Strategy.Type = cmp.Or(spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType {
		rolling := cmp.Or(spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
		rolling.MaxSurge, rolling.MaxUnavailable = cmp.Or(rolling.MaxSurge,
			new(intstr.FromString("25%"))), cmp.Or(rolling.MaxUnavailable, new(intstr.FromString("25%")))
		spec.Strategy.RollingUpdate = rolling
	}
	pod := &spec.Template.Spec
	pod.ServiceAccountName = cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount)
	pod.DeprecatedServiceAccount = pod.ServiceAccountName
	for _, container := range pod.Containers {
		for i := range container.Ports {
			container.Ports[i].Protocol = cmp.Or(container.Ports[i].Protocol, corev1.ProtocolTCP)
		}
		if probe := container.LivenessProbe; probe != nil {
			probe.PeriodSeconds, probe.TimeoutSeconds = cmp.Or(probe.PeriodSeconds, 10), cmp.Or(probe.TimeoutSeconds, 1)
			if probe.HTTPGet != nil {
				probe.HTTPGet.Path = cmp.Or(probe.HTTPGet.Path, "/")
			}
		}
	}
}

// locate returns the place of a declared object and what is there.
func (f *fakeAPI) locate(t *testing.T, declared []byte) (Target, *Object) {
	t.Helper()
	object, err := decode(declared)
	if err != nil {
		t.Fatal(err)
	}
	target, err := f.cluster.Locate(object.GroupVersionKind(), object.GetNamespace(), object.GetName())
	if err != nil {
		t.Fatal(err)
	}
	current, err := target.Get(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return target, current
}

func (f *fakeAPI) apply(t *testing.T, declared []byte) *Object {
	t.Helper()
	target, current := f.locate(t, declared)
	applied, err := target.Apply(t.Context(), "app", declared, current)
	if err != nil {
		t.Fatalf("apply %s: %v", declared, err)
	}
	return applied
}
