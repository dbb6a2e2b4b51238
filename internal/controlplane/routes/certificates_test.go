package routes

import (
	"net/netip"
	"slices"
	"testing"

	"knarr/internal/controlplane/credentials"
	"knarr/pkg/daemons/config"
)

func TestAnAgentGetsNoneOfTheAPIsNames(t *testing.T) {
	control := &config.Control{
		AdvertiseIP: netip.MustParseAddr("192.0.2.1"), SANs: []string{"API.example.test", "*.lb.test"},
	}
	control.SetDefaults()
	routes := &Routes{control: control}
	var addresses []netip.Addr
	for _, address := range []string{"192.0.2.1", "::ffff:10.43.0.1", "::1%lo", "127.0.0.1", "192.0.2.2"} {
		addresses = append(addresses, netip.MustParseAddr(address))
	}
	if hosts, err := routes.servingHosts("worker", addresses, credentials.APIHosts(routes.control),
		agentRole); err != nil || !slices.Equal(hosts, []string{"worker", "192.0.2.2"}) {
		t.Errorf("got %v, %v", hosts, err)
	}
	for _, name := range []string{
		"kubernetes", "api.example.test", "10.43.0.1", "Not_A_Name", "api.lb.test",
		"db.bank.svc", "db.bank.svc.cluster.local",
	} {
		if hosts, err := routes.servingHosts(name, nil, credentials.APIHosts(routes.control), agentRole); err == nil {
			t.Errorf("%s got a certificate for %v", name, hosts)
		}
	}
}
