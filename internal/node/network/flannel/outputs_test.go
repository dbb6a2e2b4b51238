package flannel

import (
	"net/netip"
	"os"
	"strings"
	"testing"

	"knarr/internal/base/atomicfile"
)

func TestAnEarlierRunsListFollowsTheOptionOfSecondaryNetworks(t *testing.T) {
	p := planFor(t, vxlan)
	p.node.AgentConfig.CNIConfDir = t.TempDir()
	amend := func(on bool) string {
		p.node.Features.SecondaryNetworks = on
		if err := p.amendConfList(); err != nil {
			t.Fatal(err)
		}
		text, _ := os.ReadFile(p.confListPath())
		return string(text)
	}
	if amend(true); atomicfile.Exists(p.confListPath()) {
		t.Error("a list would make the node Ready before it has a pod network")
	}
	own := []netip.Prefix{netip.MustParsePrefix("10.42.1.0/24")}
	if err := writeJSON(p.confListPath(), p.cni.expand(p.ranges, own, 1450, p.filter)); err != nil {
		t.Fatal(err)
	}
	off, on := amend(false), amend(true)
	if strings.Count(amend(true), "knarr-networks") != 1 ||
		strings.Index(on, "knarr-networks") < strings.Index(on, "bandwidth") {
		t.Errorf("switched on, the list is %s", on)
	}
	if again := amend(false); again != off || strings.Contains(off, "knarr-networks") {
		t.Errorf("switched off, the list is %s", again)
	}
}
