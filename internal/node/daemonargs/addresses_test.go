package daemonargs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"knarr/pkg/daemons/config"
)

func TestServiceAddresses(t *testing.T) {
	for _, c := range []struct{ option, extra, ranges, forProxy string }{
		{"", "", "[0.0.0.0/0 ::/0]", "all"},
		{"primary", "", "[]", "primary"},
		{"localhost 100.64.0.0/10", "", "[127.0.0.0/8 ::1/128 100.64.0.0/10]", "primary,100.64.0.0/10"},
		{"", "nodeport-addresses=primary,10.1.2.3/8", "[10.0.0.0/8]", "all"},
	} {
		agent := &config.Agent{ServiceAddresses: strings.Fields(c.option), ExtraKubeProxyArgs: strings.Fields(c.extra)}
		if ranges, forProxy := fmt.Sprint(ServiceAddresses(agent)), nodePortAddresses(agent); ranges != c.ranges ||
			forProxy != c.forProxy {
			t.Errorf("%+v: got %s and %s", c, ranges, forProxy)
		}
	}
}

func TestKubeProxysFileBeatsTheOptions(t *testing.T) {
	path := filepath.Join(t.TempDir(), "proxy.yaml")
	if err := os.WriteFile(path, []byte("mode: ipvs\nnodePortAddresses: [192.0.2.0/24]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	agent := &config.Agent{ServiceAddresses: []string{"localhost"}, ExtraKubeProxyArgs: []string{"config=" + path}}
	if got := fmt.Sprint(ServiceAddresses(agent)); got != "[192.0.2.0/24]" {
		t.Errorf("Services answer on %s", got)
	}
	if CheckProxyMode(agent, &config.Control{}) == nil {
		t.Error("ipvs is accepted beside servicelb")
	}
	if err := CheckProxyMode(agent, &config.Control{Disables: []string{config.AddonServiceLB}}); err != nil {
		t.Error(err)
	}
}
