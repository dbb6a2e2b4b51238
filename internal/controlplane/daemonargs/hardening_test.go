package daemonargs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"knarr/pkg/daemons/config"
)

func TestOwnAdmissionFileKeepsTheProfilesPodSecurity(t *testing.T) {
	const header = "\ufeffapiVersion: apiserver.config.k8s.io/v1\r\nkind: AdmissionConfiguration\r\n"
	for _, test := range []struct{ plugins, want, unwanted string }{
		{"plugins: [{name: EventRateLimit, path: rates.yaml}]", "enforce: restricted", "path: rates.yaml"},
		{"plugins: [{name: EventRateLimit, path: rates.yaml}]", "/rates.yaml", "AdmissionConfiguration:"},
		{
			"plugins: [{name: PodSecurity, configuration: {defaults: {enforce: baseline}}}]",
			"enforce: baseline", "restricted",
		},
		{"pluggins: []", "own.yaml must be an AdmissionConfiguration", "restricted"},
	} {
		own := filepath.Join(t.TempDir(), "own.yaml")
		if err := os.WriteFile(own, []byte(header+test.plugins), 0o600); err != nil {
			t.Fatal(err)
		}
		control := &config.Control{
			DataDir: t.TempDir(), Profile: config.ProfileCIS, ExtraAPIArgs: []string{admissionFlag + "=" + own},
		}
		err := PrepareHardening(control)
		got, _ := os.ReadFile(hardeningArguments(control)[admissionFlag])
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.Contains(string(got), test.want) || strings.Contains(string(got), test.unwanted) {
			t.Errorf("%s gives:\n%s", test.plugins, got)
		}
		if others := UserArguments(control); len(others) > 0 {
			t.Errorf("%q would replace the merged file", others)
		}
	}
}
