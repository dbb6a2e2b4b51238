package egress

import (
	"encoding/json"
	"net/netip"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"knarr/internal/node/network/egress/datapath"
	"knarr/internal/node/network/localpods"
)

func TestAPodGetsOutOnlyByADecisionAboutItself(t *testing.T) {
	pod := func(name string, uid types.UID) localpods.Pod {
		return localpods.Pod{NamespacedName: types.NamespacedName{Namespace: "a", Name: name}, UID: uid}
	}
	address, neighbour := netip.MustParseAddr("10.42.0.2"), netip.MustParseAddr("10.42.0.3")
	web := pod("web", "1")
	attached := localpods.ByAddress{address: web, neighbour: pod("other", "2")}
	for name, c := range map[string]struct {
		owner                   localpods.Pod
		whileBehind, atItsStart bool
	}{
		"decided for this pod":          {web, true, true},
		"decided for the last owner":    {pod("gone", "0"), false, false},
		"decided for its namesake":      {pod("web", "0"), false, false},
		"there before the first Egress": {localpods.Pod{}, true, false},
	} {
		written := decided{
			Plan:   datapath.Plan{Pods: map[netip.Addr]uint16{address: datapath.Unselected, neighbour: datapath.Unselected}},
			Owners: localpods.ByAddress{},
		}
		if c.owner.Name != "" {
			written.Owners[address] = c.owner
		}
		// The next run reads the plan from a file.
		var plan decided
		text, _ := json.Marshal(written)
		if err := json.Unmarshal(text, &plan); err != nil {
			t.Fatal(err)
		}
		pods := plan.forStartOf(web.NamespacedName, attached).Pods
		if _, got := pods[address]; got != c.atItsStart {
			t.Errorf("%s: at its start, it gets out: %t", name, got)
		}
		if _, stays := pods[neighbour]; !stays {
			t.Errorf("%s: another pod is held back", name)
		}
		if _, got := plan.admitted(attached)[address]; got != c.whileBehind {
			t.Errorf("%s: while the node is behind, it gets out: %t", name, got)
		}
	}
	if got := (decided{}).admitted(attached); len(got) > 0 {
		t.Errorf("after a reboot, %v get out", got)
	}
}
