package secondary

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestParseDefinition(t *testing.T) {
	for config, want := range map[string]string{
		"\ufeff{\r\n\"cniVersion\": \"0.3.1\", \"name\": \"../x\", \"type\": \"macvlan\", \"ipam\": {}}\r\n": `{` +
			`"type":"macvlan"}`,
		`{"type": "bridge", "bridge": "br0", "vlan": 10, "isGateway": false, "ipam": {"type": "dhcp"}}`: `{"type":"bridge",` +
			`"bridge":"br0","vlan":10,"ipam":{"type":"dhcp"}}`,
		`{"plugins": [{"type": "macvlan", "master": "eth0.10", "capabilities": {"ips": true}, "ipam": {"type": "static"}},
		  {"type": "tuning", "capabilities": {"mac": true}}]}`: `{"type":"macvlan","master":"eth0.10",` +
			`"ipam":{"type":"static"},"capabilities":{"IPs":true,"MAC":true}}`,
	} {
		parsed, err := parseDefinition(config)
		if got, _ := json.Marshal(parsed); err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v", config, got, err)
		}
	}
}

func TestRefusedDefinitions(t *testing.T) {
	withIPAM := func(fields string) string { return `{"type": "macvlan", "ipam": {` + fields + `}}` }
	for _, c := range [][2]string{
		{" ", "it is empty"},
		{strings.Repeat(" ", maxConfigSize+1), "the limit is"},
		{"{\n\"type\": \"macvlan\",\n}", "line 3 is not JSON"},
		{"{\n\"type\": \"macvlan\",\n\"mtu\": \"1500\"}", `line 3: "mtu" cannot be a JSON string`},
		{`{"type": "../runc"}`, `the type "../runc" is not supported`},
		{`{"type": "macvlan", "TYPE": "portmap"}`, `the type "portmap" is not supported`},
		{`{"plugins": [{"type": "macvlan"}, {"type": "sbr"}]}`, `"sbr" is not supported`},
		{`{"plugins": [{"type": "macvlan"}, {"type": "tuning", "mtu": 1400}]}`, "tuning can only"},
		{`{"type": "macvlan", "mode": "passthru"}`, `"passthru" is not supported`},
		{`{"type": "macvlan", "linkInContainer": true}`, `unknown field "linkInContainer"`},
		{`{"type": "macvlan", "vlan": 10}`, "make that VLAN's interface the master"},
		{`{"type": "macvlan", "master": "flannel.1"}`, "kept for the pod network"},
		{`{"type": "bridge"}`, "names no bridge"},
		{`{"type": "bridge", "bridge": "cni0"}`, "kept for the pod network"},
		{`{"type": "bridge", "bridge": "../all"}`, "not the name of an interface"},
		{`{"type": "bridge", "bridge": "br0", "master": "eth0"}`, "are for macvlan"},
		{`{"type": "bridge", "bridge": "br0", "vlan": 4095}`, "between 1 and 4094"},
		{`{"type": "bridge", "bridge": "br0", "ipMasq": true}`, "node's own addresses"},
		{withIPAM(`"type": "whereabouts", "range": "192.0.2.0/24"`), `the ipam type "whereabouts"`},
		{withIPAM(`"type": "host-local", "subnet": "192.0.2.0/24", "dataDir": "/etc"`), `unknown field "dataDir"`},
		{withIPAM(`"type": "host-local", "subnet": "192.0.2.0/24", "resolvConf": "/x"`), `unknown field "resolvConf"`},
		{withIPAM(`"type": "dhcp", "daemonSocketPath": "/x"`), `unknown field "daemonSocketPath"`},
		{withIPAM(`"type": "host-local"`), "no IP ranges"},
		{withIPAM(`"type": "host-local", "subnet": "192.0.2.0/24", "rangeStart": "10.0.0.1"`), "not in network"},
		{withIPAM(`"subnet": "192.0.2.0/24"`), "ipam has no type"},
		{withIPAM(`"type": "dhcp", "subnet": "192.0.2.0/24"`), "are for the ipam type host-local"},
		{withIPAM(`"type": "dhcp", "addresses": []`), "are for the ipam type static"},
		{withIPAM(`"type": "dhcp", "routes": [{"gw": "192.0.2.1"}]`), "a route has no dst"},
	} {
		if _, err := parseDefinition(c[0]); !strings.Contains(fmt.Sprint(err), c[1]) {
			t.Errorf("%.200s: got %v, want %s", c[0], err, c[1])
		}
	}
}

// A record that cannot be read back would leave its addresses taken.
func TestAnAcceptedDefinitionNamesOurPluginsAndCanBeReadBack(t *testing.T) {
	accepted := 0
	for _, seed := range []string{
		`{"plugins":[{"type":"macvlan","master":"eth0","ipam":{"type":"host-local","ranges":[[{"subnet":"192.0.2.0/24",` +
			`"gateway":"192.0.2.1"}]],"routes":[{"dst":"0.0.0.0/0","gw":"192.0.2.1"}]}},{"type":"tuning"}]}`,
		`{"name":"x","type":"bridge","bridge":"br0","ipam":{"type":"static","addresses":[{"address":"192.0.2.9/24"}]}}`,
	} {
		for config := range mutations(seed, `"TYPE"`, `"runc"`, `""`, "null", "{}", "[]") {
			parsed, err := parseDefinition(config)
			if err != nil {
				continue
			}
			accepted++
			saved, err := json.Marshal(link{Definition: parsed})
			var read link
			if err == nil {
				err = json.Unmarshal(saved, &read)
			}
			if d := read.Definition; err != nil || !slices.Contains([]string{macvlan, bridge}, d.Type) ||
				!slices.Contains([]string{"", static, hostLocal, byDHCP}, d.IPAM.Type) {
				t.Fatalf("%s is saved as %s: %v", config, saved, err)
			}
		}
	}
	if accepted < 100 {
		t.Errorf("only %d were accepted", accepted)
	}
}

func TestWhatAPodMayAskFor(t *testing.T) {
	const ips, mac = `,"ips": ["192.0.2.9/24"]`, `,"mac": "02:00:00:00:00:01"`
	for _, c := range [][3]string{
		{`"ipam": {"type": "static"}`, ips + mac, "<nil>"},
		{`"ipam": {"type": "static"}`, "", "give ips"},
		{`"ipam": {"type": "dhcp"}`, ips, "needs the ipam type"},
		{`"ipam": {"type": "static"}, "capabilities": {"ips": false}`, ips, "capability to false"},
		{`"capabilities": {"mac": false}`, mac, "capability to false"},
	} {
		parsed, definitionErr := parseDefinition(`{"type": "macvlan",` + c[0] + "}")
		selections, err := parseSelections(`[{"name": "lan"`+c[1]+"}]", "home")
		if err != nil || definitionErr != nil {
			t.Fatal(err, definitionErr)
		}
		if err := parsed.admit(selections[0]); !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("%s and %s: got %v, want %s", c[0], c[1], err, c[2])
		}
	}
}
