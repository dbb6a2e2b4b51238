package deploy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

func TestAManifestThatAComposeFileHidesIsNotPruned(t *testing.T) {
	r := newFixture(t)
	r.pruneOrphans = true
	r.must(os.Mkdir(filepath.Join(r.root, "team"), 0o700))
	r.save("team/app", objectsYAML("v1", "ConfigMap", "default", 1))
	r.pass("team.app")
	r.save("team/compose", "services: {web: {image: app}}")
	r.pass("team.app")
	r.tracker.stateOf("team.app").quiet.since = time.Now().Add(-pruneDelay)
	status, _ := r.pass("team.app")
	if status.State != k3sv1.StateOrphaned || len(status.Objects) != 1 || r.sent("DELETE") > 0 ||
		!strings.Contains(status.Message, "in the folder of "+r.root+"/team/compose.yaml") {
		t.Errorf("it is %s (%s) after %v", status.State, status.Message, r.requests)
	}
}
