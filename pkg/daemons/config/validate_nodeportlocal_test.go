package config

import "testing"

func TestValidateNodePortLocal(t *testing.T) {
	for ports, want := range map[string]string{
		"61000-62000": "",
		"32768-32768": "",
		"32767-33000": "node-port-local-range+service-node-port-range: node-port-local-range 32767-33000 overlaps",
		"29000-30000": "overlaps service-node-port-range 30000-32767",
		"1-2000":      "the host's own services",
		"6000-7000":   "the API",
		"10000-11000": "Kubernetes' daemons",
		"55000-60000": "more than 5000 ports",
	} {
		checkOneRule(t, &Control{Features: NetworkFeatures{NodePortLocalRange: ports}}, &Node{}, want)
	}
}
