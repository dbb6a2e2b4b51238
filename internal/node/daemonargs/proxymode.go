package daemonargs

import (
	"strings"

	"sigs.k8s.io/yaml"

	"knarr/internal/args"
	"knarr/internal/textfile"
	"knarr/pkg/daemons/config"
)

const maxProxyConfigBytes = 1 << 20

// UsesIPVS reports whether the user's arguments, or the configuration file that
// they name, put kube-proxy in that mode.
func UsesIPVS(agent *config.Agent) bool {
	var mode, file string
	for _, argument := range args.Merge(nil, agent.ExtraKubeProxyArgs) {
		switch name, value, _ := strings.Cut(argument, "="); name {
		case "--proxy-mode", "--proxy_mode":
			// kube-proxy takes both spellings, so either may be the one that counts.
			if mode != "ipvs" {
				mode = value
			}
		case "--config":
			file = value
		}
	}
	if file == "" {
		return mode == "ipvs"
	}
	// The file replaces the flags. kube-proxy itself refuses one that cannot be read.
	var settings struct {
		Mode string `json:"mode"`
	}
	text, err := textfile.Read(file, maxProxyConfigBytes)
	return err == nil && yaml.Unmarshal(text, &settings) == nil && settings.Mode == "ipvs"
}
