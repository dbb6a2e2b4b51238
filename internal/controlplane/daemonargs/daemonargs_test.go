package daemonargs

import (
	"slices"
	"testing"

	"knarr/internal/controlplane/credentials"
	"knarr/pkg/daemons/config"
)

// No flag sets these fields by themselves, so no end-to-end test can move them.
func TestFieldsReachTheDaemons(t *testing.T) {
	control := config.Control{HTTPSPort: 443, ListenPort: 7443}
	control.Runtime.ServiceKey, control.Runtime.KubeConfigScheduler = "/a/key", "/a/scheduler"
	control.SetDefaults()
	arguments := slices.Concat(APIServer(&control), Scheduler(&control))
	for _, want := range []string{
		"--secure-port=7443", "--service-account-key-file=/a/key", "--kubeconfig=/a/scheduler", "--leader-elect=false",
	} {
		if !slices.Contains(arguments, want) {
			t.Errorf("%s is missing from %q", want, arguments)
		}
	}
	if got := credentials.LocalURL(&control); got != "https://127.0.0.1:443" {
		t.Errorf("kubeconfigs lead to %s", got)
	}
}
