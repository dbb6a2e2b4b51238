package manage

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"knarr/internal/admin/flowview"
	"knarr/internal/protocol/flow"
)

func TestFlowsRefusesFiltersThatCouldMatchNothing(t *testing.T) {
	for _, flag := range []string{
		"--ip=10.42", "--port=0", "--port=65617", "--protocol=quic", "--verdict=dropped", "--since=-1s", "--by=node",
		"--pod=a/b/c", "--pod=[", "--service=", "--namespace=a/b",
	} {
		app := &cli.App{Commands: []*cli.Command{FlowsCommand()}}
		err := app.Run([]string{"knarr", "flows", "--kubeconfig", t.TempDir() + "/absent", flag})
		if name, _, _ := strings.Cut(flag, "="); err == nil || !strings.HasPrefix(err.Error(), name+" is ") {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}

func TestFlowTable(t *testing.T) {
	rows := []flowview.Row{
		{Flow: flow.Flow{
			Protocol: flow.TCP, Source: flow.End{Pod: "a/b\x1b", Port: 1}, Service: "a/web",
			Destination: flow.End{IP: netip.IPv6Loopback(), Port: 80}, Verdict: flow.Allowed, State: flow.Open,
			Traffic: flow.Traffic{Sent: flow.Counts{Bytes: 60}, Received: flow.Counts{Bytes: 3 << 19}},
		}},
		{Flow: flow.Flow{
			Protocol: flow.ICMP, Source: flow.End{Node: "n", Port: 7}, Destination: flow.End{Pod: "a/c"},
			Verdict: flow.Denied, Denial: &flow.Denial{Direction: "ingress", Policies: []string{"a/p", "a/q"}},
		}},
	}
	var got strings.Builder
	err := newFlowTable(flowview.ByConnection).write(&got, rows)
	const want = `SOURCE    DESTINATION   SERVICE   PROTOCOL   STATE   SENT   RECEIVED   VERDICT
a/b :1    [::1]:80      a/web     TCP        open    60B    1.5MiB     allowed
node(n)   a/c           -         ICMP       -       -      -          denied (ingress: a/p, a/q)
`
	if err != nil || got.String() != want {
		t.Errorf("got %v and:\n%s", err, &got)
	}
}
