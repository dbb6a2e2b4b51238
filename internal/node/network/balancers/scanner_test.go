package balancers

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"knarr/internal/protocol/join"
)

const heading = "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n"

func row(local, state, inode string) string {
	socket := netip.MustParseAddrPort(local)
	var words string
	for word := range slices.Chunk(socket.Addr().AsSlice(), 4) {
		words += fmt.Sprintf("%08X", binary.NativeEndian.Uint32(word))
	}
	return fmt.Sprintf("   0: %s:%04X 00000000:0000 %s 00000000:00000000 00:00000000 00000000     0        0 %s 1 0\n",
		words, socket.Port(), state, inode)
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// scannerOf is on a host where nginx has the socket 7.
func scannerOf(t *testing.T, published join.Listeners) *portScanner {
	s := newPortScanner(published, []netip.Addr{netip.MustParseAddr("192.0.2.1")})
	s.proc = t.TempDir()
	write(t, filepath.Join(s.proc, "40/comm"), "nginx\n")
	write(t, filepath.Join(s.proc, "40/fd/0"), "")
	if err := os.Symlink("socket:[7]", filepath.Join(s.proc, "40/fd/3")); err != nil {
		t.Fatal(err)
	}
	return s
}

const nginx = `a program of the host ("nginx")`

func TestListenersThatCount(t *testing.T) {
	s := scannerOf(t, nil)
	write(t, s.proc+"/net/tcp", heading+row("0.0.0.0:80", "0A", "7")+row("0.0.0.0:22", "0A", "1")+
		row("127.0.0.1:81", "0A", "2")+row("192.0.2.1:82", "0A", "3")+
		row("0.0.0.0:9", "0A", "4")+row("192.0.2.1:83", "01", "5"))
	write(t, s.proc+"/net/tcp6", heading+row("[::]:84", "0A", "7")+row("[::ffff:192.0.2.1]:85", "0A", "7"))
	write(t, s.proc+"/net/udp", heading+row("192.0.2.1:54", "01", "8")+
		row("127.0.0.53:53", "07", "9")+row("0.0.0.0:55", "07", "7"))
	wanted := join.Listeners{
		"80/TCP": nginx, "81/TCP": "", "82/TCP": hostProgram, "83/TCP": "", "84/TCP": nginx, "85/TCP": nginx,
		"53/UDP": "", "54/UDP": "", "55/UDP": nginx, "80/UDP": "", "80/SCTP": "",
	}
	if got, err := s.Scan(time.Now(), slices.Collect(maps.Keys(wanted))); err != nil || !maps.Equal(got, wanted) {
		t.Errorf("got %v, %v", got, err)
	}
	others := map[hostSocket]bool{
		{netip.MustParseAddr("127.0.0.1"), "81/TCP"}: true, {netip.MustParseAddr("127.0.0.53"), "53/UDP"}: true,
	}
	if got := s.OnOtherAddresses(); !maps.Equal(got, others) {
		t.Errorf("on other addresses: %v", got)
	}
}

func TestHoldersOverTime(t *testing.T) {
	// Each look is five seconds after the last. In sockets, a digit is a listener's inode; in held, x is a holder.
	for _, c := range []struct {
		name          string
		port          join.Port
		published     join.Listeners
		sockets, held string
	}{
		{"a later program gets the port", "80/TCP", nil, "..7", "..x"},
		{"a restart keeps it", "80/TCP", nil, "7..8", "xxxx"},
		{"it is free after a stop", "80/TCP", nil, "7....", "xxxx."},
		{"the program is slower to boot", "80/TCP", join.Listeners{"80/TCP": nginx}, "..7", "xxx"},
		{"the program is gone after a boot", "80/TCP", join.Listeners{"80/TCP": nginx}, "....", "xxx."},
		{"UDP clients pass", "80/UDP", nil, ".78.", "...."},
		{"a UDP server stays", "80/UDP", nil, ".77", "..x"},
	} {
		s, now, held := scannerOf(t, c.published), time.Now(), ""
		for _, inode := range c.sockets {
			for file, state := range map[string]string{"tcp": tcpListening, "udp": udpUnconnected} {
				table := heading
				if inode != '.' {
					table += row("0.0.0.0:80", state, string(inode))
				}
				write(t, s.proc+"/net/"+file, table)
			}
			ports, err := s.Scan(now, []join.Port{c.port, c.port})
			if err != nil {
				t.Fatal(err)
			}
			held += map[bool]string{true: ".", false: "x"}[ports[c.port] == ""]
			now = now.Add(5 * time.Second)
		}
		if held != c.held {
			t.Errorf("%s: got %s, want %s", c.name, held, c.held)
		}
	}
}

func TestAnyListenerIsReadBack(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		raw := make([]byte, 4+12*dice.IntN(2))
		for i := range raw {
			raw[i] = byte(dice.Uint32())
		}
		address, _ := netip.AddrFromSlice(raw)
		socket := netip.AddrPortFrom(address, uint16(dice.Uint32()))
		line := row(socket.String(), tcpListening, "7")
		wanted := listener{address, join.PortOf(int(socket.Port()), "TCP"), "7"}
		// A line with a digit missing from its address is skipped.
		cut := len("   0: ") + dice.IntN(2*len(raw))
		found, err := parseListeners(strings.NewReader(heading+line[:cut]+line[cut+1:]+line), "TCP")
		if err != nil || !slices.Equal(found, []listener{wanted}) {
			t.Fatalf("%q gives %v, %v", line, found, err)
		}
	}
}
