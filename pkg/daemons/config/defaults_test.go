package config

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"slices"
	"testing"
)

func TestControlDerivesFromWhatIsSet(t *testing.T) {
	control := Control{
		DataDir: "/data", HTTPSPort: 7443, NoCoreDNS: true,
		ClusterIPRange: netip.MustParsePrefix("10.1.0.0/16"), ServiceIPRanges: prefixes("10.2.0.0/16 fd00::/112"),
	}
	control.SetDefaults()
	if control.ListenPort != 7443 || control.AdvertisePort != 7443 || control.Datastore.Dir != "/data/server/db" ||
		control.APIServiceIP().String() != "10.2.0.1" || !slices.Equal(control.Skips, []string{"coredns"}) ||
		!slices.Equal(control.ClusterIPRanges, prefixes("10.1.0.0/16")) ||
		!slices.Equal(control.ClusterDNSs, addresses("10.2.0.10 fd00::a")) {
		t.Errorf("got %+v", control)
	}
}

func TestCNIDirectoriesFollowTheBackend(t *testing.T) {
	for backend, want := range map[string]string{
		"": "", FlannelBackendVXLAN: "/data/agent/etc/cni/net.d", FlannelBackendNone: "/etc/cni/net.d",
	} {
		node := Node{DataDir: "/data"}
		node.SetDefaults()
		node.FlannelBackend = backend
		node.SetDefaults()
		if got := node.AgentConfig.CNIConfDir; got != want {
			t.Errorf("backend %q: got %q, want %q", backend, got, want)
		}
	}
}

// Children get their configuration as JSON and may apply the defaults again.
func TestDefaultsSurviveJSONAndRepeating(t *testing.T) {
	var before, after struct {
		Control Control
		Node    Node
	}
	before.Control.SetDefaults()
	before.Node.SetDefaults()
	encoded, err := json.Marshal(before)
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(encoded, &after); err != nil {
		t.Fatal(err)
	}
	after.Control.SetDefaults()
	after.Node.SetDefaults()
	if !reflect.DeepEqual(before, after) {
		t.Errorf("before %+v\nafter  %+v", before, after)
	}
}
