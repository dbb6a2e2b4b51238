package flowview

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/controlplane/flowrelay"
	"knarr/internal/protocol/flow"
)

type listedNodes struct{ cache.SharedInformer }

func (listedNodes) HasSynced() bool { return true }

func (listedNodes) GetStore() cache.Store {
	return &cache.FakeCustomStore{ListKeysFunc: func() []string { return []string{"well", "down", "cut"} }}
}

func dialFakeNode(node, _ string) (net.Conn, error) {
	if node == "down" {
		return nil, errors.New("it has no tunnel")
	}
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		if node == "well" {
			sightings := []*flow.Sighting{parseHop("well 10.42.0.2:1 10.42.1.3:80").Sighting}
			_ = flow.WriteReport(far, []string{"careful"}, slices.Values(sightings))
		}
	}()
	return near, nil
}

func gather(t *testing.T, api http.Handler, only ...string) (View, error) {
	server := httptest.NewServer(api)
	defer server.Close()
	client, err := NewClient(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return client.Gather(t.Context(), only)
}

func TestNodesThatDoNotAnswerAreNamed(t *testing.T) {
	api := flowrelay.Relay{Nodes: listedNodes{}, Dial: dialFakeNode}.Wrap(http.NotFoundHandler())
	view, err := gather(t, api)
	const want = "1 [{cut its report cannot be read: EOF} {down it has no tunnel}] [{well careful}]"
	if got := fmt.Sprint(len(view.Flows), view.Missing, view.Warnings); err != nil || got != want {
		t.Errorf("got %s and %v", got, err)
	}
	if view, err := gather(t, api, "well"); err != nil || len(view.Flows) != 1 || view.Missing != nil {
		t.Errorf("one node gave %+v and %v", view, err)
	}
	if _, err := gather(t, http.NotFoundHandler()); err == nil || !strings.Contains(err.Error(), "--flows") {
		t.Errorf("a server without flows gave %v", err)
	}
}
