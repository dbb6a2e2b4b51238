package enroll

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"

	"knarr/pkg/daemons/config"
)

func TestServersInTheEndpointSlice(t *testing.T) {
	endpoints := []discoveryv1.Endpoint{{Addresses: []string{"2001:db8::1"}}, {Addresses: []string{"192.0.2.1"}}}
	ports := []discoveryv1.EndpointPort{{Port: new(int32(6443))}}
	for _, c := range []struct {
		slice *discoveryv1.EndpointSlice
		want  []string
	}{
		{nil, nil},
		{&discoveryv1.EndpointSlice{Endpoints: endpoints}, nil},
		{
			&discoveryv1.EndpointSlice{Endpoints: endpoints, Ports: ports},
			[]string{"192.0.2.1:6443", "[2001:db8::1]:6443"},
		},
	} {
		if got := serversIn(c.slice); !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestOnlyConnectedServersGetAPIConnections(t *testing.T) {
	var logged strings.Builder
	u := NewUplink(slog.New(slog.NewTextHandler(&logged, nil)), &config.Node{}, nil, nil)
	u.links["a"], u.links["b"] = &link{}, &link{}
	u.warnIfAllDown(errors.New("first"))
	u.warnIfAllDown(errors.New("second"))
	if server, _ := u.pick(); server != "" {
		t.Errorf("with no tunnel it picks %q", server)
	}
	u.setSession(u.links["b"], t.Context())
	u.warnIfAllDown(errors.New("third"))
	for range 20 {
		if server, _ := u.pick(); server != "b" {
			t.Fatalf("it picks %q", server)
		}
	}
	lines := slices.Collect(strings.Lines(logged.String()))
	if len(lines) != 2 || !strings.Contains(lines[0], "first") || !strings.Contains(lines[1], "a server is back") {
		t.Errorf("it logs %q", lines)
	}
}
