//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"knarr/test/lab"
)

// restartable is a server that subtests stop and start, with a pod that must
// live through it all.
type restartable struct {
	host      *lab.Host
	process   *lab.Process
	survivor  *lab.Pod
	container string
}

func TestLifecycle(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	host.WriteManifest("web.yaml", webManifest("web"))
	host.Run("chmod", "751", lab.DataDir)
	host.WriteFile(lab.DataDir+"/k3s/keep", "another product's data")
	s := &restartable{host: host, process: host.StartServer().WaitReady()}
	s.survivor = host.RunPod("survivor")
	s.container = containerOf(t, s.survivor)
	awaitPage(t, s.survivor, "http://web", "web-")

	// These build on each other, and the processes belong to the whole test.
	for _, step := range []func(*restartable, *testing.T){
		(*restartable).deadChildrenReturn,
		(*restartable).hungChildrenReturn,
		(*restartable).stopLeavesPodsRunning,
		(*restartable).killLeavesNoChild,
		(*restartable).takenPortIsAwaited,
		(*restartable).stopDuringStartLeavesPodsRunning,
		(*restartable).damagedLeavesAreRegenerated,
		(*restartable).damagedStateIsRefused,
	} {
		step(s, t)
		s.assertWorks(t)
	}
	assertEqual(t, "the shared parent's mode", host.Run("stat", "-c", "%a", lab.DataDir), "751")
	assertEqual(t, "the shared parent's content", host.Run("ls", lab.DataDir), "agent\ndata\nk3s\nserver")
}

func (s *restartable) assertWorks(t *testing.T) {
	t.Helper()
	awaitKubectl(t, s.host, "exec survivor -- timeout 3 wget -qO- http://web", "web-")
	assertEqual(t, "the pod's container", containerOf(t, s.survivor), s.container)
}

func (s *restartable) start() { s.process = s.host.StartServer().WaitReady() }

func (s *restartable) deadChildrenReturn(t *testing.T) {
	kill := func(name string) {
		old := childOf(t, s.host, name)
		s.host.Signal(old.PID, syscall.SIGKILL)
		lab.Eventually(t, "a new "+name+" child", func() error {
			if childOf(t, s.host, name).PID == old.PID {
				return fmt.Errorf("process %d is still there", old.PID)
			}
			return nil
		})
	}
	for _, name := range []string{"node", "node", "containerd", "control-plane"} {
		kill(name)
		s.process.WaitForLog(name + " stopped (signal: killed)")
	}
	assertContains(t, s.process.Log(), "restarting it in 250ms", "restarting it in 500ms")
	awaitKubectl(t, s.host, "get --raw /readyz", "ok")
	s.host.RunPod("after-crashes")
}

func (s *restartable) hungChildrenReturn(t *testing.T) {
	names := []string{"control-plane", "containerd", "node"}
	for _, name := range names {
		s.host.Signal(childOf(t, s.host, name).PID, syscall.SIGSTOP)
	}
	report, code := statusReport(t, s.host)
	assertEqual(t, "status's exit code", code, 2)
	for _, name := range names {
		assertContains(t, fmt.Sprint(report), "components failure "+name+" does not answer")
		s.process.WaitForLog(name + " stopped (no answer for 20s: a signal has stopped it)")
	}
	awaitOutput(t, s.host.TryRun, []string{"knarr", "status"}, "control-plane is up", "containerd is up", "node is up")
	s.host.RunPod("after-hangs")
}

func (s *restartable) stopLeavesPodsRunning(t *testing.T) {
	s.process.Signal(syscall.SIGTERM)
	select {
	case <-s.process.Done():
	case <-time.After(10 * time.Second):
		t.Fatal("knarr did not stop within the promised 10 s")
	}
	assertEqual(t, "exit code", s.process.Wait(), 0)
	assertEqual(t, "children left", len(s.host.FindProcesses("knarr child")), 0)
	assertEqual(t, "the pod's answer", s.host.Run("busybox", "wget", "-qO-", s.survivor.URL("/")), "survivor")

	s.start()
	assertLacks(t, s.process.Log(), "imported ")
	awaitPinned(t, s.host, lab.ToolboxImage, "true")
	awaitPinned(t, s.host, "localhost/knarr/coredns:builtin", "true")
}

func (s *restartable) killLeavesNoChild(t *testing.T) {
	s.host.Kubectl("create", "configmap", "acknowledged")
	s.process.Kill()
	lab.Eventually(t, "the children to die and free their ports", func() error {
		if left, ports := s.host.FindProcesses("knarr child"), s.host.Run("ss", "-Hltn"); len(left) > 0 || ports != "" {
			return fmt.Errorf("left: %v %s", left, ports)
		}
		return nil
	})
	s.start()
	s.host.Kubectl("get", "configmap", "acknowledged")
}

// The listener stands for a control plane that is slow to die with its supervisor.
func (s *restartable) takenPortIsAwaited(t *testing.T) {
	s.process.Stop()
	holder := s.host.Listen("tcp", ":6443")
	assertContains(t, refusal(t, s.host), "address already in use", "stop what holds the port")
	s.process = s.host.StartServer()
	s.process.WaitForLog("waiting for the API's port")
	if err := holder.Close(); err != nil {
		t.Fatal(err)
	}
	s.process.WaitReady()
}

// The stop comes later each time, so that it finds containerd at each step of its start.
func (s *restartable) stopDuringStartLeavesPodsRunning(t *testing.T) {
	s.process.Stop()
	for delay := time.Duration(0); delay < 400*time.Millisecond; delay += 25 * time.Millisecond {
		process := s.host.StartServer()
		childOf(t, s.host, "containerd")
		time.AfterFunc(delay, func() { process.Signal(syscall.SIGTERM) })
		assertEqual(t, "exit code", process.Wait(), 0)
	}
	s.start()
}

func (s *restartable) damagedLeavesAreRegenerated(t *testing.T) {
	s.process.Stop()
	ca := s.host.ReadFile(tlsDir + "/server-ca.crt")
	for _, path := range []string{
		"server/tls/serving-kube-apiserver.crt", "server/tls/client-admin.key", "server/cred/scheduler.kubeconfig",
		"server/tls/server-ca.crt", "server/tls/client-ca.key", "server/token", "server/agent-token",
		"agent/client-kubelet.key", "agent/kubelet.kubeconfig", "agent/server-ca.crt", "data/current/bin/runc",
	} {
		s.host.WriteFile(lab.DataDir+"/"+path, "damaged")
	}
	for _, path := range []string{
		"server/tls/client-controller.crt", "agent/serving-kubelet.crt", "data/current/bin/bridge",
	} {
		s.host.Remove(lab.DataDir + "/" + path)
	}
	s.host.Remove(lab.KubeconfigPath)
	s.start()
	s.host.RunPod("after-repair")
	assertEqual(t, "the CA", s.host.ReadFile(tlsDir+"/server-ca.crt"), ca)
	assertContains(t, s.process.Log(), "client-ca.key was not the cluster's, so the datastore's copy replaces it")
}

func (s *restartable) damagedStateIsRefused(t *testing.T) {
	s.process.Stop()
	whole := s.host.ReadFile(database)
	for _, damage := range []struct {
		path, content string
		wanted        []string
	}{
		{database, whole[:8192] + strings.Repeat("x", len(whole)-8192), []string{"state.db is damaged", "restore"}},
		{database, "", []string{"state.db is missing or empty", "restore"}},
		{lab.DataDir + "/server/format", "2\n", []string{"format 2", "newer knarr"}},
	} {
		original := s.host.ReadFile(damage.path)
		s.host.WriteFile(damage.path, damage.content)
		assertRefused(t, s.host.TryRun("knarr", "server"), damage.wanted...)
		if s.host.ReadFile(damage.path) != damage.content {
			t.Errorf("%s was changed", damage.path)
		}
		s.host.WriteFile(damage.path, original)
	}
	assertRefused(t, s.host.TryRun("knarr", "server", "--token", "another"), "the token differs")
	s.start()
}
