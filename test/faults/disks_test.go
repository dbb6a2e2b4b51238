//go:build faults

package faults

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"knarr/internal/base/logging"
	"knarr/test/lab"
	"knarr/test/ledger"
)

const (
	// defaultEviction stands in the place of the lab's settings, and changes none of knarr's.
	defaultEviction = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	// smallDisk holds the data directory and the kubelet's.
	smallDisk = "/var/lib"
	filler    = smallDisk + "/filler"

	appManifest = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {selector: {matchLabels: {app: app}},
  template: {metadata: {labels: {app: app}}, spec: {containers: [{name: app, image: "` + lab.ToolboxImage + `", env: [{name: PORT, value: "8081"}]}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {clusterIP: 10.43.0.80, selector: {app: app}, ports: [{port: 80, targetPort: 8081}]}}
`
	appURL = "http://10.43.0.80/"
	// The web servers of the app, and of the critical pod, which the kubelet never evicts.
	appProcess, criticalProcess = "httpd -f -p 8081", "httpd -f -p " + lab.ToolboxPort
)

// diskServer has one small disk, and knarr's own settings for eviction.
type diskServer struct {
	member
	disk   lab.Disk
	pod    *lab.Pod
	writes *ledger.Ledger
}

func TestBadDisks(t *testing.T) {
	for _, datastore := range []struct{ name, flag string }{{"SQLite", etcd + "=false"}, {"etcd", etcd}} {
		t.Run(datastore.name, func(t *testing.T) {
			s := &diskServer{member: member{Host: lab.New(t).Host("server"), arguments: []string{lean, datastore.flag}},
				writes: ledger.New()}
			s.disk = s.MountDisk(smallDisk, 1024)
			s.WriteFile(lab.DataDir+"/agent/etc/kubelet.conf.d/50-lab.conf", defaultEviction)
			s.WriteManifest("app.yaml", appManifest)
			s.start().WaitReady()
			s.pod = s.RunPod("survivor", func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "system-node-critical" })
			for _, fault := range []func(*testing.T){s.full, s.restartWhileFull, s.slow, s.readOnly} {
				s.awaitApp(t)
				s.writes.Start(t, 4, s.Client()).AwaitMore(t)
				fault(t)
				awaitHealthy(t, s)
				s.writes.AwaitMore(t)
				s.writes.Verify(t, s.Client())
			}
			s.RunPod("last").Exec("true")
		})
	}
}

func (s *diskServer) slow(t *testing.T) {
	run := runOf(t, s.pod)
	s.disk.Throttle(100 << 10)
	time.Sleep(time.Minute)
	s.writes.AwaitMore(t)
	s.disk.Throttle(0)
	s.assertStillRuns(t, run)
}

func (s *diskServer) full(t *testing.T) {
	run, logged := runOf(t, s.pod), len(s.process.Log())
	s.fill(t)
	filled := time.Now()
	s.process.WaitForLog("this node is short of disk space, so it evicts its pods")
	lab.Eventually(t, "the app to be evicted", func() error {
		s.topUp()
		if len(s.FindProcesses(appProcess)) > 0 {
			return errors.New("it runs")
		}
		return nil
	})
	lab.AwaitOutput(t, s, "knarr status", "FAIL  disk", "pods are evicted")
	// Retries grow further apart, and must not delay the recovery.
	for time.Since(filled) < 70*time.Second {
		s.topUp()
		time.Sleep(time.Second)
	}
	s.assertServes(t)
	assertTruthfulAndBrief(t, s.process.Log()[logged:], time.Since(filled))
	s.free(t)
	s.assertStillRuns(t, run)
}

// restartWhileFull restarts knarr as a service manager would, until it stays up. The
// filler also takes what containerd has set aside.
func (s *diskServer) restartWhileFull(t *testing.T) {
	run := runOf(t, s.pod)
	s.fill(t)
	s.process.Kill()
	s.Run("rm", "-f", lab.DataDir+"/agent/containerd/knarr-reserve")
	s.topUp()
	s.awaitComplaint(t, "space")
	s.assertServes(t)
	s.free(t)
	lab.Eventually(t, "knarr to be ready", func() error {
		s.keepUp()
		return s.TryRun("knarr", "status").Err
	})
	s.assertStillRuns(t, run)
}

func (s *diskServer) keepUp() {
	if s.process.Exited() {
		s.start()
	}
}

func (s *diskServer) topUp() {
	s.TryRun("sh", "-c", "test -e $0 || fallocate -l 2G $0; cat /dev/zero >>$0", filler)
}

func (s *diskServer) fill(t *testing.T) {
	s.awaitRefusals(t, func() {
		s.topUp()
		// etcd has room set aside, which only large writes use up.
		s.TryRun("sh", "-c", "for i in 1 2 3 4 5 6 7 8; do head -c 900k /dev/urandom >/tmp/large; "+
			"knarr kubectl --request-timeout=5s create configmap large-$$-$i --from-file=/tmp/large || break; done")
	})
}

// free gives the space back, and the app a minute to return.
func (s *diskServer) free(t *testing.T) {
	s.Remove(filler)
	freed := time.Now()
	lab.Eventually(t, "the app to return", func() error {
		s.keepUp()
		return s.tryApp()
	})
	took := time.Since(freed).Round(time.Second)
	t.Logf("the app was back %s after the space", took)
	if took > time.Minute {
		t.Errorf("that is over a minute:\n%s", s.process.Log())
	}
}

func (s *diskServer) awaitApp(t *testing.T) { lab.Eventually(t, "the app", s.tryApp) }

func (s *diskServer) tryApp() error {
	if len(s.FindProcesses(appProcess)) == 0 {
		return errors.New("it does not run")
	}
	return s.TryRun("timeout", "2", "wget", "-qO-", appURL).Err
}

func assertTruthfulAndBrief(t *testing.T, log string, span time.Duration) {
	t.Helper()
	const mostLinesAMinute = 40
	minutes, lines := int(span/time.Minute)+1, strings.Count(log, "\n")
	t.Logf("%d lines in %s on the full disk:\n%s", lines, span.Round(time.Second), log)
	if lines > minutes*mostLinesAMinute || strings.Contains(strings.ToLower(log), "pods keep running") {
		t.Error("the log is too long, or says that pods keep running")
	}
	shown := map[string]int{}
	for line := range strings.Lines(log) {
		if strings.Contains(line, " error: ") {
			shown[logging.Shape(line)]++
		}
	}
	for shape, times := range shown {
		if times > minutes {
			t.Errorf("shown %d times: %s", times, shape)
		}
	}
}

// readOnly ends with a reboot, since the kernel keeps such a disk read-only until it has been checked.
func (s *diskServer) readOnly(t *testing.T) {
	s.disk.Fail()
	s.awaitRefusals(t, func() {})
	s.assertServes(t)
	lab.AwaitOutput(t, s, "knarr status", "its disk is read-only")
	lab.AwaitOutput(t, s, "knarr doctor", lab.DataDir+" is read-only")
	s.process.Kill()
	s.awaitComplaint(t, "read-only")
	s.Reboot()
	s.disk = s.disk.Recover()
	s.start().WaitReady()
	lab.AwaitOutput(t, s, "knarr kubectl exec survivor -- echo alive", "alive")
}

func (s *diskServer) awaitRefusals(t *testing.T, worsen func()) {
	t.Helper()
	lab.Eventually(t, "writes to be refused", func() error {
		worsen()
		if _, refusal := s.writes.Progress(); refusal == nil {
			return errors.New("the last one was acknowledged")
		}
		return nil
	})
}

// awaitComplaint starts knarr on the bad disk, which must name the trouble.
func (s *diskServer) awaitComplaint(t *testing.T, trouble string) {
	t.Helper()
	s.start()
	lab.Eventually(t, "knarr to say "+trouble, func() error {
		if log := s.process.Log(); !strings.Contains(log, trouble) {
			return errors.New(log)
		}
		return nil
	})
}

func (s *diskServer) assertServes(t *testing.T) {
	t.Helper()
	_, err := s.Get(s.pod.URL("/"))
	must(t, err)
}

func (s *diskServer) assertStillRuns(t *testing.T, run string) {
	t.Helper()
	if s.assertServes(t); runOf(t, s.pod) != run {
		t.Error("the pod's container was replaced")
	}
	if copies := s.FindProcesses(criticalProcess); len(copies) != 1 {
		t.Errorf("the pod's processes are %v", copies)
	}
}
