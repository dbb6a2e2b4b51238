package config

import (
	"strings"
	"testing"
)

func TestValidateSecondaryNetworks(t *testing.T) {
	for want, change := range map[string]func(*Control, *Agent){
		"":                                    func(*Control, *Agent) {},
		"install Multus":                      func(c *Control, _ *Agent) { c.FlannelBackend = FlannelBackendNone },
		"rootless does not go with secondary": func(_ *Control, a *Agent) { a.Rootless = true },
	} {
		control, node := Control{Features: NetworkFeatures{SecondaryNetworks: true}}, Node{}
		change(&control, &node.AgentConfig)
		control.SetDefaults()
		node.SetDefaults()
		got := strings.Join(validate(&control, &node), "\n")
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
