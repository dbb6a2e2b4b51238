package installed

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"

	"knarr/internal/controlplane/servers"
	"knarr/internal/protocol/join"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

// serveUpgrade stands in for the API of a cluster whose ClusterUpgrade has these turns, or that has none.
func serveUpgrade(t *testing.T, turns []knarrv1.NodeUpgrade) *rest.Config {
	list := metav1.PartialObjectMetadataList{}
	list.APIVersion, list.Kind = "meta.k8s.io/v1", "PartialObjectMetadataList"
	upgrade := knarrv1.ClusterUpgrade{}
	upgrade.APIVersion, upgrade.Kind = knarrv1.GroupVersion().String(), "ClusterUpgrade"
	upgrade.Name, upgrade.Status.Nodes = knarrv1.ClusterUpgradeName, turns
	if turns != nil {
		list.Items = []metav1.PartialObjectMetadata{{ObjectMeta: upgrade.ObjectMeta}}
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var answer any = list
		if !strings.HasSuffix(request.URL.Path, "/"+knarrv1.ClusterUpgradeResource) {
			answer = upgrade
			if turns == nil {
				t.Errorf("the request for %s wakes a dormant kind", request.URL.Path)
			}
		}
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(answer); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL}
}

func TestARotationNeedsOneVersionAndServersAtRest(t *testing.T) {
	const own, older = "v1.37.2+knarr2", "v1.37.2+knarr1"
	turn := func(isServer bool, phase knarrv1.UpgradePhase) []knarrv1.NodeUpgrade {
		return []knarrv1.NodeUpgrade{{Name: "busy", Server: isServer, Phase: phase}}
	}
	for name, test := range map[string]struct {
		server, agent, skip string
		turns               []knarrv1.NodeUpgrade
		refusal             string
	}{
		"one version":                {server: own, agent: own},
		"an older agent":             {server: own, agent: older, refusal: "agent runs " + older + ", and this is " + own},
		"a Node that is not knarr's": {server: own, agent: older, skip: "true"},
		"an older server":            {server: older, agent: own, refusal: "server runs " + older},
		"a server yet to start":      {agent: own},
		"a finished upgrade":         {server: own, agent: own, turns: turn(true, knarrv1.PhaseDone)},
		"an agent's restart":         {server: own, agent: own, turns: turn(false, knarrv1.PhaseUpgrading)},
		"a server's restart": {
			server: own, agent: own, turns: turn(true, knarrv1.PhaseUpgrading), refusal: "the server busy is being upgraded",
		},
	} {
		agent := &corev1.Node{}
		agent.Name, agent.Annotations = "agent", map[string]string{join.CASkipAnnotation: test.skip}
		agent.Status.NodeInfo.KubeletVersion = test.agent
		api := API{Interface: fake.NewClientset(agent), Config: serveUpgrade(t, test.turns)}

		err := api.checkMayRotateCAs(t.Context(), []servers.Server{{Name: "server", Version: test.server}}, own)
		if (err == nil) != (test.refusal == "") || !strings.Contains(fmt.Sprint(err), test.refusal) {
			t.Errorf("%s: got %v, want the refusal %q", name, err, test.refusal)
		}
	}
}
