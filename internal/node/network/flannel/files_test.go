package flannel

import (
	"encoding/json"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"knarr/internal/host"
	"knarr/pkg/daemons/config"
)

func nodeWith(t *testing.T, backend, text string) (*config.Node, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	node := &config.Node{FlannelBackend: backend, Flannel: config.FlannelOptions{Port: 4000}}
	node.AgentConfig.ClusterCIDRs = []netip.Prefix{netip.MustParsePrefix("10.42.0.0/16")}
	return node, path
}

func netConfFrom(t *testing.T, backend, text string) (netConf, []string, error) {
	t.Helper()
	node, path := nodeWith(t, backend, text)
	node.FlannelConf = path
	return readNetConf(node)
}

const k3sNetConf = `{"Network": "10.42.0.0/16", "EnableIPv6": false, "EnableIPv4": true, "IPv6Network": "::/0",
"SubnetLen": 24, "Backend": {"Type": "wireguard", "PersistentKeepaliveInterval": 0, "Mode": "auto"}}`

func TestNetConfIsLaidOverTheOptions(t *testing.T) {
	conf, warnings, err := netConfFrom(t, vxlan, k3sNetConf)
	want := backendConf{Type: wireguard, ListenPort: 4000, ListenPortV6: 51821, Mode: separateTunnels}
	if err != nil || conf.Backend != want || conf.EnableIPv6 {
		t.Errorf("got %+v, %v; want %+v", conf, err, want)
	}
	if len(warnings) != 1 || !strings.Contains(warnings[0], "file.json:2: SubnetLen has no effect") {
		t.Errorf("warnings: %q", warnings)
	}
}

func TestBadNetConf(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     ":1: this is not JSON",
		"{\n\"Network\": 1,\n}":                ":3: this is not JSON",
		"[]":                                   ":1: the file must hold one JSON object",
		"{\n\"Networks\": \"\"}":               `:2: the file has no key "Networks"`,
		"{\n\"Network\": \"10.244.0.0/16\"}":   ":2: Network does not match the cluster's --cluster-cidr 10.42.0.0/16",
		"{\n\"EnableIPv6\": true}":             ":2: EnableIPv6 does not match",
		"{\"Backend\": {\n\"Type\": \"udp\"}}": `:2: there is no backend "udp"`,
		"{\"Backend\": {\n\"Port\": \"1\"}}":   ":2: Backend.Port cannot be a JSON string",
		"{\"Backend\": {\n\"vni\": 10000}}":    ":2: VNI must be from 1 to 9999",
		"{\"Backend\": {\n\"PSK\": \"x\"}}":    `:2: the vxlan backend has no key "PSK"`,
		"{\"Backend\": {\"Type\": \"ipsec\",\n\"PSK\": \"hush\"}}":     ":2: PSK must have at least 96",
		"{\"Backend\": {\"Type\": \"wireguard\",\n\"PSK\": \"hush\"}}": ":2: PSK must be a key",
	} {
		if _, _, err := netConfFrom(t, vxlan, text); err == nil || !strings.Contains(err.Error(), "file.json"+want) ||
			strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

// Whatever is done to a file, it is refused by name or gives a usable result.
func TestDamagedFiles(t *testing.T) {
	dice := rand.New(rand.NewPCG(4, 4))
	damage := func(text string) string {
		pieces := []string{"", "null", "{}", "[]", `"`, ",", "0", "-1", `"vxlan"`, `"flannel"`, "\n"}
		words := strings.Fields(strings.NewReplacer(",", " , ", "}", " } ", "]", " ] ").Replace(text))
		words[dice.IntN(len(words))] = pieces[dice.IntN(len(pieces))]
		return strings.Join(words, " ")
	}
	for range 1000 {
		text := damage(k3sNetConf)
		if conf, _, err := netConfFrom(t, wireguard, text); err == nil && !conf.encrypted() ||
			err != nil && !strings.Contains(err.Error(), "file.json:") {
			t.Fatalf("%s: got %+v, %v", text, conf, err)
		}
		text = damage(defaultConfList)
		node, path := nodeWith(t, vxlan, text)
		node.FlannelCNIConf = path
		template, err := readCNITemplate(node)
		if ranges := node.AgentConfig.ClusterCIDRs; err == nil {
			_, err = json.Marshal(template.expand(ranges, ranges, 1400, host.NFTables))
		}
		if err != nil && !strings.Contains(err.Error(), "file.json:") {
			t.Fatalf("%s: %v", text, err)
		}
	}
}
