package deploy

import (
	"testing"

	"knarr/internal/controlplane/servers"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

func TestResponsibleServer(t *testing.T) {
	view := servers.View{Leader: "leader", Servers: []servers.Server{
		{Name: "leader", Up: true}, {Name: "up", Up: true}, {Name: "down"},
		{Name: "agentless", Up: true, Agentless: true},
	}}
	type entries = []k3sv1.ServerContent
	for _, test := range []struct {
		name    string
		entries entries
		want    string
	}{
		{"nobody has the file", nil, "leader"},
		{"the leader has it", entries{{Name: "up"}, {Name: "leader"}}, "leader"},
		{"a server with a node first", entries{{Name: "agentless"}, {Name: "down"}, {Name: "up"}}, "up"},
		{"then one with no node", entries{{Name: "down"}, {Name: "agentless"}}, "agentless"},
		{"its only server is down", entries{{Name: "down"}}, "down"},
		{"its only server is gone", entries{{Name: "removed"}}, "leader"},
		{"the newest version", entries{{Name: "leader", Version: "v1.9.0"}, {Name: "up", Version: "v1.10.0"}}, "up"},
	} {
		addon := &k3sv1.Addon{Status: k3sv1.AddonStatus{Servers: test.entries}}
		if got := responsibleServer(holders(addon, view), view); got != test.want {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}
