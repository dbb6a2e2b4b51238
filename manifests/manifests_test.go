package manifests

import (
	"strings"
	"testing"

	"knarr/pkg/daemons/config"
)

func TestPackaged(t *testing.T) {
	for _, test := range []struct {
		name     string
		control  config.Control
		registry string
		hasCIS   bool
	}{
		{"defaults", config.Control{}, "docker.io", false},
		{"own registry", config.Control{SystemDefaultRegistry: "mirror.test"}, "mirror.test", false},
		{"CIS profile", config.Control{Profile: config.ProfileCIS}, "docker.io", true},
	} {
		files, err := Packaged(&test.control)
		if err != nil || (files["cis.yaml"] != nil) != test.hasCIS {
			t.Errorf("%s: got %d files and %v", test.name, len(files), err)
		}
		if !strings.Contains(string(files["traefik.yaml"]), `registry: "`+test.registry+`"`) {
			t.Errorf("%s: Traefik's image is not from %s", test.name, test.registry)
		}
		for name, content := range files {
			if strings.Contains(string(content), "%{") {
				t.Errorf("%s: %s has a variable left", test.name, name)
			}
		}
	}
}
