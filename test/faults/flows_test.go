//go:build faults

package faults

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"knarr/internal/admin/flowview"
	"knarr/internal/protocol/flow"
	"knarr/test/flowcheck"
	"knarr/test/lab"
)

// TestFlowsCountEachByteOnce kills the exporting node under open connections of both IP families. That node has
// only iptables, and exports over TCP.
func TestFlowsCountEachByteOnce(t *testing.T) {
	network := lab.New(t)
	server, agent := network.Host("server", lab.DualStack()), network.Host("agent", lab.DualStack(), lab.Hide("nft"))
	outsider := network.Host("outsider")
	collector := flowcheck.StartCollector(t, outsider)
	relayToUDP(t, outsider)
	server.StartServer(lean, "--disable-network-policy",
		"--cluster-cidr=10.42.0.0/16,fd42::/56", "--service-cidr=10.43.0.0/16,fd43::/112",
		"--flow-collector="+outsider.IP+":"+flowcheck.Port+":tcp",
		"--flow-poll-interval=1s", "--flow-active-timeout=1s", "--flow-idle-timeout=1h").WaitReady()
	running := agent.Join(server).WaitReady()
	client, echo := server.RunPod("client", lab.OnNode("agent")), server.RunPod("echo", lab.OnNode("server"))
	listener := server.NetworkOf(echo).Listen("tcp", ":7000")

	var conns []net.Conn
	for _, address := range echo.IPs() {
		lab.Eventually(t, "a connection to "+address, func() error {
			_, err := agent.NetworkOf(client).Get("http://" + net.JoinHostPort(address, lab.ToolboxPort))
			return err
		})
		conn, err := agent.NetworkOf(client).Dial(t.Context(), "tcp", net.JoinHostPort(address, "7000"))
		must(t, err)
		far, err := listener.Accept()
		must(t, err)
		// Keep-alive packets would change the counts while they are compared.
		must(t, conn.(*net.TCPConn).SetKeepAlive(false))
		must(t, far.(*net.TCPConn).SetKeepAlive(false))
		t.Cleanup(func() { conn.Close() })
		go func() { _, _ = io.Copy(io.Discard, far) }()
		conns = append(conns, conn)
	}
	const portion = 10_000
	var total uint64
	send := func() {
		total += portion
		for _, conn := range conns {
			_, err := conn.Write(make([]byte, portion))
			must(t, err)
		}
	}
	compare := func() {
		for _, conn := range conns {
			source := flowcheck.SourceOf(conn)
			row := flowcheck.AwaitRow(t, server, source, func(r flowview.Row) bool {
				return r.Sent.Bytes > total && r.State == flow.Open && time.Since(r.LastActive) > time.Second &&
					r.Source.Pod == "default/client" && r.Destination.Pod == "default/echo" && len(r.SeenBy) == 2
			})
			t.Logf("%s: %+v in %d records", source, row.Traffic, collector.AwaitTotals(source, row.Traffic))
		}
	}
	send()
	compare()

	running.Signal(syscall.SIGKILL)
	running.Wait()
	send()
	lab.Eventually(t, "the agent to be named as missing", func() error {
		result := server.TryRun("knarr", "flows")
		if result.Code != 2 || !strings.Contains(result.Stderr, "node agent are missing") ||
			!strings.Contains(result.Stdout, "default/client") {
			return fmt.Errorf("it exited with %d: %s", result.Code, result.Output())
		}
		return nil
	})
	agent.Join(server).WaitReady()
	send()
	compare()

	agent.Run("knarr", "killall")
	if left := agent.Run("sh", "-c", "cd /proc/sys/net/netfilter; cat *_acct *_timestamp"); left != "0\n0" {
		t.Errorf("knarr killall has left the sysctls at %q", left)
	}
}

// relayToUDP takes IPFIX over TCP, which nfcapd does not.
func relayToUDP(t *testing.T, host *lab.Host) {
	listener := host.Listen("tcp", ":"+flowcheck.Port)
	relay := func(from, to net.Conn) {
		defer from.Close()
		defer to.Close()
		for {
			message := make([]byte, 1<<16)
			if _, err := io.ReadFull(from, message[:4]); err != nil {
				return
			}
			message = message[:binary.BigEndian.Uint16(message[2:])]
			if _, err := io.ReadFull(from, message[4:]); err == nil {
				_, _ = to.Write(message) // a loss shows in the totals
			}
		}
	}
	go func() {
		for {
			from, err := listener.Accept()
			if err != nil {
				return
			}
			if to, err := host.Dial(t.Context(), "udp", "127.0.0.1:"+flowcheck.Port); err == nil {
				go relay(from, to)
			}
		}
	}()
}
