package secondary

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"knarr/internal/node/network/dhcp"
)

func TestALeaseLeavesTheClustersRoutesAlone(t *testing.T) {
	m := machine{clusterRanges: []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")}}
	lease := dhcp.Lease{Address: netip.MustParsePrefix("10.0.0.9/24"), Router: netip.MustParseAddr("10.0.0.1")}
	result := resultOf(lease, nil)
	completeDefaultRoutes(result)
	if err := m.checkApart(result); err != nil || len(result.Routes) != 1 ||
		result.Routes[0].Priority != fallbackMetric || result.Routes[0].GW.String() != "10.0.0.1" {
		t.Errorf("got %v, %v", result.Routes, err)
	}
	lease.Address = netip.MustParsePrefix("10.0.0.9/8")
	if err := m.checkApart(resultOf(lease, nil)); !strings.Contains(fmt.Sprint(err), "10.0.0.9/8 overlaps") {
		t.Errorf("got %v", err)
	}
}
