package daemonargs

import (
	"fmt"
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
		if ranges, forProxy := fmt.Sprint(ServiceAddresses(agent)), nodePortAddresses(agent); ranges != c.ranges || forProxy != c.forProxy {
			t.Errorf("%+v: got %s and %s", c, ranges, forProxy)
		}
	}
}
