package secondary

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"knarr/internal/protocol/attach"
)

// These requests end before anything is made, so they need no root.
func TestTheRuntimeHearsWhyAPodCannotStart(t *testing.T) {
	const definitions = "/apis/k8s.cni.cncf.io/v1/namespaces/%s/network-attachment-definitions/%s"
	const shared = `{"metadata": {"annotations": {"knarr.io/allowed-namespaces": %q}}, "spec": {"config": "{}"}}`
	objects := map[string]string{
		fmt.Sprintf(definitions, "home", "own"):   fmt.Sprintf(shared, ""),
		fmt.Sprintf(definitions, "iot", "closed"): fmt.Sprintf(shared, "homes"),
		fmt.Sprintf(definitions, "iot", "listed"): fmt.Sprintf(shared, "shop, home"),
		fmt.Sprintf(definitions, "iot", "open"):   fmt.Sprintf(shared, "*"),
		"/api/v1/namespaces/home/pods/plain":      `{}`,
		"/api/v1/namespaces/home/pods/asking":     `{"metadata": {"annotations": {"k8s.v1.cni.cncf.io/networks": "gone"}}}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if object, found := objects[r.URL.Path]; found {
			fmt.Fprint(w, object)
		} else {
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer server.Close()
	client, dir := kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}), t.TempDir()
	a := &Attacher{log: slog.New(slog.DiscardHandler), api: API{client, client}, machine: &machine{dir: dir}}
	socket := filepath.Join(dir, "s")
	if err := a.listen(socket); err != nil {
		t.Fatal(err)
	}
	go func() { _ = a.Run(t.Context()) }()
	expect := func(pod string, networks *string, want string) {
		t.Helper()
		err := attach.Ask(socket, attach.Request{Pod: attach.Pod{Namespace: "home", Name: pod}, Networks: networks})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}

	const read = "spec.config of its"
	const hidden = "or its annotation knarr.io/allowed-namespaces does not list the namespace home"
	for networks, want := range map[string]string{
		"[]": "<nil>", "[": "the annotation k8s.v1.cni.cncf.io/networks: ", "gone": "network home/gone: there is no such",
		"own": read, "iot/listed": read, "iot/open": read, "iot/closed": hidden, "iot/gone": hidden,
	} {
		expect("pod", &networks, want)
	}
	expect("plain", nil, "<nil>")
	expect("asking", nil, "network home/gone: ")

	server.Close()
	expect("pod", new("own"), "network home/own: cannot read its")
	expect("plain", nil, "gives CNI plugins no annotations")
	if err := attach.Ask(socket, attach.Request{Delete: true, Sandbox: "unknown"}); err != nil {
		t.Error(err)
	}
}
