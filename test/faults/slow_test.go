//go:build faults

package faults

import (
	"strings"
	"testing"

	"knarr/test/lab"
)

func TestAHealthyStartOnASlowHostLogsNoError(t *testing.T) {
	t.Setenv("KNARR_TEST_PATIENCE", "5m")
	host := lab.New(t).Host("server")
	host.LimitCPU(20)
	server := host.StartServer().WaitReady()
	lab.Eventually(t, "the nodes' metrics", func() error { return host.TryKubectl("top", "nodes").Err })
	log := server.Log()
	t.Log(log)
	if strings.Contains(log, " error: ") {
		t.Error("it logged an error")
	}
}
