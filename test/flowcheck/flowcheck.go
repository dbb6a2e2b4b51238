// Package flowcheck reads what `knarr flows` and Debian's nfdump say of a connection.
package flowcheck

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"knarr/internal/admin/flowview"
	"knarr/internal/protocol/flow"
	"knarr/test/lab"
)

const (
	// Port is where nfcapd listens, on UDP.
	Port     = "4739"
	flowsDir = "/var/lib/nfdump"
)

// SourceOf returns the address from which a connection was made.
func SourceOf(conn net.Conn) netip.AddrPort {
	return netip.MustParseAddrPort(conn.LocalAddr().String())
}

// Rows runs `knarr flows` with the arguments.
func Rows(host *lab.Host, arguments ...string) ([]flowview.Row, error) {
	result := host.TryRun(append([]string{"knarr", "flows", "-o", "json"}, arguments...)...)
	if result.Err != nil {
		return nil, result.Err
	}
	var view flowview.View
	err := json.Unmarshal([]byte(result.Stdout), &view)
	return view.Flows, err
}

// AwaitRow waits until the connection from source has one row in all, which is as wanted.
func AwaitRow(t testing.TB, host *lab.Host, source netip.AddrPort, wanted func(flowview.Row) bool) (row flowview.Row) {
	t.Helper()
	lab.Eventually(t, "the row of "+source.String(), func() error {
		rows, err := Rows(host, "--ip", source.Addr().String(), "--port", strconv.Itoa(int(source.Port())))
		if err != nil || len(rows) != 1 || !wanted(rows[0]) {
			text, _ := json.Marshal(rows)
			return fmt.Errorf("got %s (%v)", text, err) //nolint:errorlint // it may be nil
		}
		row = rows[0]
		return nil
	})
	return row
}

// Collector is nfcapd on a lab host.
type Collector struct {
	host *lab.Host
	t    testing.TB
}

// StartCollector installs the programs that `make test` has unpacked.
func StartCollector(t testing.TB, host *lab.Host) Collector {
	t.Helper()
	pack := exec.Command("sh", "-c", "find usr ! -type d ! -path 'usr/share/*' | tar -c -T -")
	pack.Dir = filepath.Join(os.Getenv("KNARR_TEST_SERVICES"), "nfdump")
	archive, err := pack.Output()
	if err == nil {
		unpack := strings.Fields("tar -x --keep-directory-symlink --no-overwrite-dir -C /")
		err = host.RunCommand(lab.Command{Args: unpack, Stdin: string(archive)}).Err
	}
	if err != nil {
		t.Fatalf("install nfdump, which `make test` puts in KNARR_TEST_SERVICES: %v", err)
	}
	host.Run("mkdir", "-p", flowsDir)
	host.Start("nfcapd", "-w", flowsDir, "-p", Port, "-t", "2").WaitForLog("Startup")
	return Collector{host, t}
}

// AwaitTotals waits until the records of a connection add up to exactly these counts, and returns their number.
func (c Collector) AwaitTotals(source netip.AddrPort, wanted flow.Traffic) (records int) {
	c.t.Helper()
	lab.Eventually(c.t, "nfdump's totals for "+source.String(), func() error {
		sent, ofSent, err := c.sum("src", source)
		if err != nil {
			return err
		}
		received, ofReceived, err := c.sum("dst", source)
		records = ofSent + ofReceived
		if got := (flow.Traffic{Sent: sent, Received: received}); err == nil && got != wanted {
			err = fmt.Errorf("%d records add up to %+v, not %+v", records, got, wanted)
		}
		return err
	})
	return records
}

func (c Collector) sum(side string, end netip.AddrPort) (total flow.Counts, records int, err error) {
	filter := fmt.Sprintf("%[1]s ip %s and %[1]s port %[3]d", side, end.Addr(), end.Port())
	result := c.host.TryRun("nfdump", "-R", flowsDir, "-q", "-N", "-o", "fmt:%pkt %byt", filter)
	for line := range strings.Lines(result.Stdout) {
		var one flow.Counts
		if _, err := fmt.Sscan(line, &one.Packets, &one.Bytes); err == nil {
			total, records = total.Plus(one), records+1
		}
	}
	return total, records, result.Err
}
