//go:build vm

package vm_test

import (
	"os"
	"testing"

	"knarr/test/lab"
	"knarr/test/vm"
)

// The lab's hosts share the machine's clock, so this needs a machine of its own.
func TestClockIsWrongAtFirstBoot(t *testing.T) {
	machine := vm.Boot(t)
	machine.CopyIn(os.Getenv("KNARR_TEST_BINARY"), "/usr/local/bin/knarr")
	machine.CopyToolbox()
	machine.Run("chmod", "+x", "/usr/local/bin/knarr")
	machine.Run("date", "--set=2060-01-01")
	machine.Run("systemd-run", "--unit=knarr", "--property=KillMode=process", "--property=Delegate=yes",
		"knarr", "server", "--disable=metrics-server,coredns")
	lab.AwaitOutput(t, machine, "journalctl -u knarr", lab.ReadyMessage)

	for _, year := range []string{"2001", "2030"} {
		machine.Run("date", "--set="+year+"-06-01")
		lab.AwaitOutput(t, machine, "journalctl -u knarr -o short-iso | grep ^"+year, "the clock has jumped",
			lab.ReadyMessage)
		lab.AwaitOutput(t, machine, "knarr certificate check && knarr kubectl run in-"+year+
			" --image="+lab.ToolboxImage+"; knarr kubectl exec in-"+year+" -- date", year+"\n")
	}
}
