//go:build faults

package faults

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"knarr/test/lab"
	"knarr/test/ledger"
	"knarr/test/vm"
)

const (
	powerCuts  = 10
	freshImage = "localhost/knarr-test/fresh:1"
	// emulatedPatience is needed because a start alone takes a minute or two.
	emulatedPatience = "8m"
)

func installInMachine(t *testing.T) *vm.Machine {
	t.Setenv("KNARR_TEST_PATIENCE", emulatedPatience)
	machine := vm.Boot(t)
	machine.CopyKnarr()
	machine.CopyToolbox()
	machine.Run("sync")
	machine.Run("knarr", "install", lean, "--kubelet-arg=eviction-hard=nodefs.available<1%")
	return machine
}

// clientOf runs outside the machine, and so remembers what the machine may forget.
func clientOf(t *testing.T, machine *vm.Machine) kubernetes.Interface {
	lab.AwaitOutput(t, machine, "knarr kubectl get --raw /readyz && echo ' it is'", "ok it is")
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(machine.Run("cat", lab.KubeconfigPath)))
	must(t, err)
	// The machine's certificates follow its clock, which is not ours.
	config.Host, config.Insecure, config.CAData, config.QPS = "https://"+machine.APIAddress(), true, nil, -1
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return kubernetes.NewForConfigOrDie(config)
}

func awaitNewPod(t *testing.T, machine *vm.Machine, name, image string) {
	lab.AwaitOutput(t, machine, fmt.Sprintf("knarr kubectl run %[1]s --image=%s; knarr kubectl exec %[1]s -- echo alive",
		name, image), "alive")
}

// TestPowerCuts relies on knarr checking the whole database at each start.
func TestPowerCuts(t *testing.T) {
	machine, random, writes := installInMachine(t), newDice(t), ledger.New()
	client := clientOf(t, machine)
	for cut := 1; cut <= powerCuts; cut++ {
		writes.Start(t, 8, client).AwaitMore(t)
		if cut == 1 {
			awaitNewPod(t, machine, "first", lab.ToolboxImage)
			// This cut also meets an image that has just been unpacked.
			machine.CopyContent([]byte(lab.ImageArchive(t, freshImage)), "/var/lib/fresh.tar")
			machine.Run("sh", "-c", "sync; mv /var/lib/fresh.tar "+lab.ImagesDir)
			lab.AwaitOutput(t, machine, "journalctl -u knarr", freshImage)
		}
		time.Sleep(random.within(5 * time.Second))
		machine.Kill()
		writes.Stop()
		machine.PowerOn()
		client = clientOf(t, machine)
		writes.Verify(t, client)
		acknowledged, _ := writes.Progress()
		t.Logf("after cut %d, all of %d acknowledged writes are there", cut, acknowledged)
	}
	awaitHealthy(t, machine)
	awaitNewPod(t, machine, "first", lab.ToolboxImage)
	awaitNewPod(t, machine, "last", freshImage)
}

func TestClockJumpsAYearEachWay(t *testing.T) {
	machine, writes := installInMachine(t), ledger.New()
	client := clientOf(t, machine)
	for i, jump := range []string{"+1 year", "-2 years"} {
		writes.Start(t, 4, client).AwaitMore(t)
		machine.Run("date", "--set="+jump)
		lab.AwaitOutput(t, machine, fmt.Sprintf("journalctl -u knarr | grep -c %q", lab.ReadyMessage), fmt.Sprintln(i+2))
		client = clientOf(t, machine)
		writes.Verify(t, client)
		machine.Run("knarr", "certificate", "check")
		awaitNewPod(t, machine, fmt.Sprint("after-", i), lab.ToolboxImage)
	}
	awaitHealthy(t, machine)
}
