//go:build bench

package bench

import (
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"knarr/pkg/daemons/config"
	"knarr/test/flowcheck"
	"knarr/test/lab"
)

const (
	flowClients, flowPorts = 100, 100
	flowConnections        = flowClients * flowPorts
	// largestFlowCost is in hundredths of a core.
	largestFlowCost = 2
)

// BenchmarkFlows gives what following and exporting 10,000 busy connections adds to the node's process, with the
// default settings. The window is one active timeout, so it holds one export of each connection.
func BenchmarkFlows(b *testing.B) {
	const lean = "--disable=coredns,metrics-server"
	network := lab.New(b)
	server, outsider := network.Host("server"), network.Host("outsider")
	var exported atomic.Int64
	collector := outsider.ListenPacket("udp", ":"+flowcheck.Port)
	go func() {
		for message := make([]byte, 2048); ; {
			size, _, err := collector.ReadFrom(message)
			if err != nil {
				return
			}
			exported.Add(int64(size))
		}
	}()
	running := server.StartServer(lean, "--flow-collector="+outsider.IP+":"+flowcheck.Port+":udp").WaitReady()
	keepBusy(b, server)
	lab.Eventually(b, "the connections", func() error {
		rows, err := flowcheck.Rows(server, "--pod=client", "--protocol=udp")
		if err == nil && len(rows) != flowConnections {
			err = fmt.Errorf("there are %d", len(rows))
		}
		return err
	})
	onCPU, onMemory := nodeCost(b, server)
	// A record has at least 66 bytes, and a connection two records.
	if exported.Load() < 2*66*flowConnections {
		b.Errorf("only %d bytes were exported", exported.Load())
	}
	running.Stop()
	server.StartServer(lean).WaitReady()
	offCPU, offMemory := nodeCost(b, server)

	publish(b, "flows", table([][]string{
		{"The node's process, with 10,000 connections", "Flows off", "Flows on", "Difference"},
		{"CPU, % of a core", rounded(offCPU), rounded(onCPU), fmt.Sprintf("%.2f", onCPU-offCPU)},
		{"Anonymous memory, MiB", rounded(offMemory), rounded(onMemory), fmt.Sprintf("%.1f", onMemory-offMemory)},
	}))
	if onCPU-offCPU >= largestFlowCost {
		b.Errorf("the flows cost over %d%% of a core", largestFlowCost)
	}
}

// keepBusy has each connection between two pods carry a packet each way within every poll interval.
func keepBusy(b *testing.B, server *lab.Host) {
	client, echo := server.CreatePod("client"), server.RunPod("echo")
	near, far := server.NetworkOf(client.WaitReady()), server.NetworkOf(echo)
	var targets []net.Addr
	for port := range flowPorts {
		socket := far.ListenPacket("udp", fmt.Sprint(echo.IP(), ":", 7000+port))
		targets = append(targets, socket.LocalAddr())
		go func() {
			for packet := make([]byte, 1); ; {
				_, from, err := socket.ReadFrom(packet)
				if err != nil {
					return
				}
				_, _ = socket.WriteTo(packet, from) // the next round makes up for a loss
			}
		}()
	}
	var sockets []net.PacketConn
	for range flowClients {
		sockets = append(sockets, near.ListenPacket("udp", ":0"))
	}
	go func() {
		for turn := 0; b.Context().Err() == nil; turn++ {
			for _, target := range targets {
				_, _ = sockets[turn%flowClients].WriteTo([]byte{0}, target) // as above
			}
			time.Sleep(config.DefaultFlowPollInterval / 2 / flowClients)
		}
	}()
}

// nodeCost includes the kernel's time on behalf of the process.
func nodeCost(b *testing.B, server *lab.Host) (percent, mebibytes float64) {
	const settling, window = 15 * time.Second, config.DefaultFlowActiveTimeout
	node := server.FindProcesses("knarr child node")[0]
	hundredths := func() float64 {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", node.PID))
		must(b, err)
		// After the name, utime and stime are the 12th and 13th fields.
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		var user, system float64
		_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
		must(b, err)
		return user + system
	}
	time.Sleep(settling)
	before := hundredths()
	time.Sleep(window)
	return (hundredths() - before) / window.Seconds(), float64(node.Memory().Anonymous) / mebibyte
}
