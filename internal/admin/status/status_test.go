package status

import (
	"cmp"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/admin/installed"
	"knarr/internal/admin/service"
	"knarr/internal/host/runstate"
	"knarr/internal/options"
)

func printed(t *testing.T, findings Findings) string {
	t.Helper()
	var text strings.Builder
	if err := findings.Print(&text); err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(text.String()), " ")
}

func TestProcess(t *testing.T) {
	cfg := &options.Config{}
	unit := installed.Record{Service: service.Spec{Name: "knarr"}, Files: []string{"knarr.service"}}
	running := runstate.State{
		Running: true, Role: "server", Version: "v1", Fingerprint: cfg.Fingerprint(), Children: []runstate.Child{{}},
	}
	const up = "ok knarr server v1, up for 0s"
	for name, c := range map[string]struct {
		host installed.Host
		want string
	}{
		"never installed": {want: "FAIL knarr it is not running, and not installed as a service -> knarr install"},
		"stopped":         {installed.Host{Record: unit}, "FAIL knarr it is not running -> systemctl start knarr"},
		"exited": {
			installed.Host{Record: unit, State: runstate.State{Failure: "no disk"}},
			"FAIL knarr it exited: no disk -> journalctl -eu knarr",
		},
		"running": {installed.Host{Record: unit, State: running}, up},
		"reconfigured": {
			installed.Host{Record: unit, State: running, Config: &options.Config{EnablePprof: true}},
			up + " warn config it differs from the one that knarr was started with -> systemctl restart knarr",
		},
		"a broken config file": {
			installed.Host{Record: unit, State: running, ConfigErr: errors.New("line 2")},
			up + " FAIL config line 2 -> correct it before the next start",
		},
		"run by hand with flags": {installed.Host{State: running, Config: &options.Config{EnablePprof: true}}, up},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := survey{Host: c.host}
			s.Config, s.State.Started = cmp.Or(s.Config, cfg), time.Now()
			s.process(t.Context())
			if got := printed(t, s.Findings); got != c.want {
				t.Errorf("%s: got %s", name, got)
			}
		})
	}
}

func TestComponents(t *testing.T) {
	recently, longAgo := time.Now().Add(-time.Minute), time.Now().Add(-time.Hour)
	for want, child := range map[string]runstate.Child{
		"ok components node":                            {Ready: true, Exits: 1, LastExit: longAgo},
		"warn components node is up, but ended 1 times": {Ready: true, Exits: 1, LastExit: recently},
		"FAIL components node is not ready yet":         {},
		"FAIL components node is down; it ended 2":      {Exits: 2, LastExit: recently},
		"FAIL components node does not answer: busy":    {Ready: true, Silence: "busy"},
	} {
		child.Name = "node"
		var s survey
		s.State = runstate.State{Running: true, Children: []runstate.Child{child}}
		s.components()
		if got := printed(t, s.Findings); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNodes(t *testing.T) {
	const ready, disk, memory = corev1.NodeReady, corev1.NodeDiskPressure, corev1.NodeMemoryPressure
	for want, conditions := range map[string][]corev1.NodeConditionType{
		"": {ready},
		"a is not Ready: its kubelet has never reported": {},
		"a has DiskPressure, so its pods are evicted":    {ready, disk, memory},
		"a has MemoryPressure, so its pods are evicted":  {memory, ready},
	} {
		node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse}}
		for _, kind := range conditions {
			condition := corev1.NodeCondition{Type: kind, Status: corev1.ConditionTrue}
			node.Status.Conditions = append(node.Status.Conditions, condition)
		}
		var found Findings
		found.checkNode(node)
		if got := append(found, Finding{})[0].Detail; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestPrintIndentsAndDropsControlCharacters(t *testing.T) {
	var findings Findings
	findings.Fail("nodes", "a\x1b[2J", "one\ntwo")
	const want = "FAIL  nodes         a [2J\n                    -> one\n                       two\n"
	var got strings.Builder
	if err := findings.Print(&got); err != nil || got.String() != want {
		t.Errorf("got %q, %v", &got, err)
	}
}
