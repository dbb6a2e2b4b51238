package netpol

import (
	"fmt"
	"strings"
	"testing"
)

type memoryFile struct{ strings.Builder }

func (*memoryFile) Close() error { return nil }

func TestAFullWatcherCostsTheAuditLogNothing(t *testing.T) {
	file := &memoryFile{}
	feed := denialFeed{audit: file, watcher: make(chan Denial, 1)}
	// A ping of 84 bytes with the identifier 7, from 10.42.1.3 to 10.42.0.2.
	ping, _ := parsePacket([]byte{0x45, 3: 84, 9: 1, 12: 10, 42, 1, 3, 10, 42, 0, 2, 8, 0, 0, 0, 0, 7})
	for range 3 {
		if err := feed.pass(ping, explain(shop(t, "policyTypes: [Ingress]"), ingress, ping)); err != nil {
			t.Fatal(err)
		}
	}
	if got := fmt.Sprint(<-feed.watcher); got != "{{ingress [shop/p] } ICMP 10.42.1.3:7 10.42.0.2:0 84}" {
		t.Errorf("the watcher got %s", got)
	}
	if strings.Count(file.String(), "\n") != 3 || strings.Contains(file.String(), `"port"`) {
		t.Errorf("the log has:\n%s", file)
	}
}
