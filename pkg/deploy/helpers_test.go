package deploy

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	knarrv1 "knarr/pkg/apis/knarr/v1"
	"knarr/pkg/daemons/config"
)

// fixture is a deployer whose passes a test makes by hand. Its API stores what it is
// sent, and fills the informers' caches before it answers.
type fixture struct {
	*deployer
	t          testing.TB
	root       string
	configMaps cache.Store

	mu       sync.Mutex
	stored   map[string][]byte
	revision int
	// requests are those of the last pass, and refusal answers all writes of objects.
	requests []string
	refusal  *apierrors.StatusError
	// servesWidgets adds the API group example.test.
	servesWidgets bool
	// addonConfigs are those that the API has, and writers the users that objects were written as.
	addonConfigs []*knarrv1.AddonConfig
	writers      []string
}

func newFixture(t testing.TB) *fixture {
	t.Helper()
	r := &fixture{t: t, root: t.TempDir(), stored: map[string][]byte{}}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	control := &config.Control{DataDir: t.TempDir(), NoLeaderElect: true}
	var err error
	r.deployer, err = newDeployer(t.Context(), slog.New(slog.DiscardHandler), &rest.Config{Host: server.URL, QPS: -1},
		control, "server")
	r.must(err)
	t.Cleanup(r.queue.ShutDown)
	r.tracker, r.events = newTracker(r.root, func(string) {}), &record.FakeRecorder{}
	resource := corev1.SchemeGroupVersion.WithResource("configmaps")
	informer := r.watches.informer(resource, "")
	r.watches.managed[resource] = informer
	r.watches.managed[corev1.SchemeGroupVersion.WithResource("namespaces")] = informer
	r.watches.managed[appsv1.SchemeGroupVersion.WithResource("deployments")] = informer
	resource.Group = "example.test"
	r.watches.managed[resource] = informer
	r.configMaps = informer.GetStore()
	r.addNamespace("default")
	r.configWatch.present = func() []*knarrv1.AddonConfig { return r.addonConfigs }
	return r
}

func (r *fixture) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *fixture) addNamespace(name string) {
	r.must(r.watches.namespaces.GetStore().Add(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

func (r *fixture) save(name, content string) {
	file := filepath.Join(r.root, name+".yaml")
	r.must(os.MkdirAll(filepath.Dir(file), 0o700))
	r.must(os.WriteFile(file, []byte(content), 0o600))
	r.tracker.update(source.Scan(r.root, nil), nil)
}

// editStored changes a stored object behind the deployer's back.
func (r *fixture) editStored(key string, change func(*live.Object)) {
	object := &live.Object{}
	r.must(object.UnmarshalJSON(r.stored[key]))
	change(object)
	r.stored[key], _ = object.MarshalJSON()
}

// pass returns the Addon's status afterwards, and when the next pass is due.
func (r *fixture) pass(name string) (k3sv1.AddonStatus, time.Duration) {
	r.requests, r.writers = nil, nil
	again := r.reconcile(r.t.Context(), name)
	return r.watches.addon(name).Status, again
}

// expect makes a pass, and checks its outcome and how many requests it made
// about objects and kinds.
func (r *fixture) expect(name string, state k3sv1.State, requests int) {
	r.t.Helper()
	status, _ := r.pass(name)
	if sent := len(r.requests) - r.sent("/addons") - r.sent("/addonconfigs"); status.State != state || sent != requests {
		r.t.Fatalf("%s is %s (%s) after %d requests, want %s after %d",
			name, status.State, status.Message, sent, state, requests)
	}
}

func (r *fixture) sent(part string) int { return strings.Count(strings.Join(r.requests, "\n"), part) }

func (r *fixture) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.URL.Query().Has("fieldSelector") {
		// The watches of inputs never sync, so each pass reads these again.
		http.NotFound(w, request)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, request.Method+" "+request.URL.Path)
	w.Header().Set("Content-Type", "application/json")
	answer, refusal := r.answer(request)
	if refusal != nil {
		status := refusal.ErrStatus
		status.APIVersion, status.Kind = "v1", "Status"
		w.WriteHeader(int(status.Code))
		answer, _ = json.Marshal(status)
	}
	_, _ = w.Write(answer)
}

func (r *fixture) answer(request *http.Request) ([]byte, *apierrors.StatusError) {
	key := strings.TrimSuffix(request.URL.Path, "/status")
	switch {
	case key == "/api/v1":
		return []byte(`{"resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": true},
			{"name": "namespaces", "kind": "Namespace"},
			{"name": "serviceaccounts", "kind": "ServiceAccount", "namespaced": true}]}`), nil
	case key == "/apis/apps/v1":
		return []byte(`{"resources": [{"name": "deployments", "kind": "Deployment", "namespaced": true}]}`), nil
	case key == "/apis/knarr.io/v1/addonconfigs":
		list := metav1.PartialObjectMetadataList{}
		list.APIVersion, list.Kind = "meta.k8s.io/v1", "PartialObjectMetadataList"
		for _, config := range r.addonConfigs {
			list.Items = append(list.Items, metav1.PartialObjectMetadata{ObjectMeta: config.ObjectMeta})
		}
		answer, _ := json.Marshal(list)
		return answer, nil
	case key == "/apis/example.test/v1" && r.servesWidgets:
		return []byte(`{"resources": [{"name": "configmaps", "kind": "Widget", "namespaced": true}]}`), nil
	case request.Method == http.MethodGet && r.stored[key] == nil:
		return nil, apierrors.NewNotFound(corev1.Resource("objects"), key)
	case request.Method == http.MethodGet:
		return r.stored[key], nil
	}
	body, _ := io.ReadAll(request.Body)
	if !strings.Contains(key, "/addons") {
		r.writers = append(r.writers, request.Method+" "+request.Header.Get("Impersonate-User"))
	}
	if request.Method == http.MethodDelete {
		delete(r.stored, key)
		return []byte(`{"apiVersion": "v1", "kind": "Status", "status": "Success"}`), nil
	}
	if request.URL.Query().Has("dryRun") {
		return body, nil
	}
	r.revision++
	var written metav1.Object = &live.Object{}
	store, isAddon := r.configMaps, strings.Contains(key, "/addons")
	if isAddon {
		written, store = &k3sv1.Addon{}, r.watches.addons.GetStore()
	}
	_ = json.Unmarshal(body, written)
	switch {
	case isAddon:
		written.SetNamespace(metav1.NamespaceSystem)
	case r.watches.namespacePhase(written.GetNamespace()) == "":
		return nil, apierrors.NewNotFound(corev1.Resource("namespaces"), written.GetNamespace())
	case r.refusal != nil:
		return nil, r.refusal
	}
	if request.Method == http.MethodPost {
		key = path.Join(key, written.GetName())
	}
	written.SetResourceVersion(fmt.Sprint(r.revision))
	_ = store.Add(written)
	r.stored[key], _ = json.Marshal(written)
	return r.stored[key], nil
}

// objectsYAML declares objects named o0 and up, each with the value "old".
func objectsYAML(apiVersion, kind, namespace string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "---\napiVersion: %s\nkind: %s\nmetadata: {name: o%d, namespace: %s}\ndata: {value: old}\n",
			apiVersion, kind, i, namespace)
	}
	return text.String()
}
