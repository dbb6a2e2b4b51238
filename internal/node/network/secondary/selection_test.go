package secondary

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"knarr/internal/protocol/attach"
)

func TestParseSelections(t *testing.T) {
	for annotation, want := range map[string]string{
		" \n":                       "[]",
		"[]":                        "[]",
		"lan":                       "[{home/lan net1 [] }]",
		" lan , iot/vlan@eth1 \r\n": "[{home/lan net1 [] } {iot/vlan eth1 [] }]",
		`[{"name": "a.b", "ips": ["192.0.2.9/24", "2001:db8::9"], "mac": "02-00-00-00-00-0A", "interface": "lan.10"},
		  {"name": "c", "namespace": "iot"}]`: "[{home/a.b lan.10 [192.0.2.9/24 2001:db8::9] 02:00:00:00:00:0a} " +
			"{iot/c net2 [] }]",
	} {
		if got, err := parseSelections(annotation, "home"); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, %v", annotation, got, err)
		}
	}
	for annotation, want := range map[string]string{
		"lan,":                                        `entry 2: "home/" is not the name`,
		"LAN":                                         "lower-case",
		`{"name": "lan"}`:                             "not a JSON list",
		`[null]`:                                      "entry 1 is null",
		`[{"name": "../../secrets/x"}]`:               "is not the name",
		`[{"name": "a", "namespace": "../b"}]`:        "is not the name",
		`[{"name": "a", "interface": "../all"}]`:      "at most 15",
		`[{"name": "a", "default-route": []}]`:        `"default-route" is not supported`,
		`[{"name": "a", "ips": "192.0.2.9"}]`:         "a JSON list such as",
		`[{"name": "a", "ips": ["fe80::1%eth0"]}]`:    "is not an address",
		`[{"name": "a", "mac": "01:00:5e:00:00:01"}]`: "not a unicast",
		`[{"name": "a", "mac": "02:00"}]`:             "not a unicast",
		strings.Repeat("a,", maxNetworks) + "a":       "the limit is 16",
	} {
		if _, err := parseSelections(annotation, "home"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", annotation, err, want)
		}
	}
}

// mutations yields a text with a few of its words replaced by others of it, or by these.
func mutations(text string, others ...string) func(yield func(string) bool) {
	words := regexp.MustCompile(`"[^"]*"|[^"]`).FindAllString(text, -1)
	others, random := append(others, words...), rand.New(rand.NewPCG(1, 2))
	return func(yield func(string) bool) {
		for range 5000 {
			changed := append([]string(nil), words...)
			for range 1 + random.IntN(2) {
				changed[random.IntN(len(words))] = others[random.IntN(len(others))]
			}
			if !yield(strings.Join(changed, "")) {
				return
			}
		}
	}
}

func TestNoSelectionHoldsAPath(t *testing.T) {
	accepted := 0
	seed := `[{"name":"lan","namespace":"iot","interface":"eth1","ips":["192.0.2.9/24"],"mac":"02:00:00:00:00:01"}]`
	for annotation := range mutations(seed, `"../x"`, `".."`, `""`, "null", `"a/b"`) {
		selections, _ := parseSelections(annotation, "home")
		for _, s := range selections {
			accepted++
			for _, name := range []string{s.Network.Namespace, s.Network.Name, s.Interface} {
				if name == "" || name[0] == '.' || strings.Contains(name, "/") {
					t.Fatalf("%s gives %q", annotation, name)
				}
			}
		}
	}
	if accepted < 100 {
		t.Errorf("only %d were accepted", accepted)
	}
}

func TestEachInterfaceOfAPodHasItsOwnLastingMAC(t *testing.T) {
	seen := map[string]bool{}
	for i := range 100 {
		s, pod := selection{Interface: fmt.Sprint("net", i%2)}, attach.Pod{UID: fmt.Sprint(i / 2)}
		mac := s.macFor(pod)
		if mac[0]&3 != localBit || seen[mac.String()] || mac.String() != s.macFor(pod).String() {
			t.Fatalf("%s of pod %s has %s", s.Interface, pod.UID, mac)
		}
		seen[mac.String()] = true
	}
}
