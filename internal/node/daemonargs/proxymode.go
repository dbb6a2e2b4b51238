package daemonargs

import (
	"cmp"

	"sigs.k8s.io/yaml"

	"knarr/internal/base/args"
	"knarr/internal/base/textfile"
	"knarr/pkg/daemons/config"
)

const maxProxyConfigBytes = 1 << 20

// UsesIPVS reports whether the user's arguments, or the configuration file that
// they name, put kube-proxy in that mode.
func UsesIPVS(agent *config.Agent) bool {
	arguments := args.Merge(nil, agent.ExtraKubeProxyArgs)
	mode, file := args.Value(arguments, "proxy-mode"), args.Value(arguments, "config")
	if file == "" {
		return mode == "ipvs"
	}
	// The file's mode beats the flag's. A file that cannot be read is refused when kube-proxy starts.
	var settings struct {
		Mode string `json:"mode"`
	}
	text, err := textfile.Read(file, maxProxyConfigBytes)
	return err == nil && yaml.Unmarshal(text, &settings) == nil && cmp.Or(settings.Mode, mode) == "ipvs"
}
