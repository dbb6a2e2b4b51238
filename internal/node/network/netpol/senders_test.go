package netpol

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"knarr/internal/node/network/localpods"
)

const bridgeRecord = `{"netns": "/", "cniArgs": [["K8S_POD_NAME", "web"], ["K8S_POD_UID", "1"]], "result": {
	"interfaces": [{"name": "cni0"}, {"name": "veth1", "mac": "02:00:00:00:00:01"},
		{"name": "eth0", "mac": "02:00:00:00:00:02"}, {"name": "bwp1"}],
	"ips": [{"address": "10.42.0.5/24", "gateway": "10.42.0.1", "interface": 2},
		{"address": "fd42::5/64", "gateway": "fd42::1", "interface": 2}]}}`

func sendersOf(t *testing.T, record string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "record"), []byte(record), 0o600); err != nil {
		t.Fatal(err)
	}
	attached, ports, err := localpods.Read([]string{dir})
	if err != nil || len(attached) != 2 {
		t.Fatalf("got %v, %v", attached, err)
	}
	return renderSenders(ports)
}

func TestAPodIsTiedToItsPort(t *testing.T) {
	rules := sendersOf(t, bridgeRecord)
	for _, wanted := range []string{
		`"veth1" : goto port-`, "ether saddr != 02:00:00:00:00:02 drop",
		"ip saddr 10.42.0.5 accept", "{ 10.42.0.1, 10.42.0.5 }",
		"0xfd420000000000000000000000000005 accept", "0xfd420000000000000000000000000001 drop",
	} {
		if !strings.Contains(rules, wanted) {
			t.Errorf("%q is not in:\n%s", wanted, rules)
		}
	}
}

func TestOtherRecordsGiveNoPort(t *testing.T) {
	for _, change := range [][2]string{
		{"cni0", "br0"}, {"veth1", `a\" drop`}, {"02:00:00:00:00:02", ""},
		{`"interface": 2`, `"interface": 1`}, {`"interface": 2`, `"interface": -1`}, {`"interface": 2`, `"interface": 4`},
	} {
		if rules := sendersOf(t, strings.ReplaceAll(bridgeRecord, change[0], change[1])); rules != "" {
			t.Errorf("with %s:\n%s", change[1], rules)
		}
	}
}
