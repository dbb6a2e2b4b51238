//go:build faults

package faults

import (
	"errors"
	"strings"
	"testing"
	"time"

	"knarr/test/lab"
	"knarr/test/ledger"
)

// noImageEviction keeps the kubelet from evicting pods, as it rightly would, when the images' disk is full.
const noImageEviction = "--kubelet-arg=eviction-hard=nodefs.available<1Mi"

// diskServer has all of its data directory on one small disk.
type diskServer struct {
	member
	disk   lab.Disk
	pod    *lab.Pod
	writes *ledger.Ledger
}

func TestBadDisks(t *testing.T) {
	for _, datastore := range []struct{ name, flag string }{{"SQLite", etcd + "=false"}, {"etcd", etcd}} {
		t.Run(datastore.name, func(t *testing.T) {
			s := &diskServer{member: member{Host: lab.New(t).Host("server"), arguments: []string{lean, noImageEviction, datastore.flag}}, writes: ledger.New()}
			s.disk = s.MountDisk(lab.DataDir, 1024)
			s.start().WaitReady()
			s.pod = s.RunPod("survivor")
			for _, fault := range []func(*testing.T){s.slow, s.full, s.readOnly} {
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

// full also restarts knarr while there is no space, as a service manager would until it stays up.
func (s *diskServer) full(t *testing.T) {
	const filler = lab.DataDir + "/filler"
	run := runOf(t, s.pod)
	s.awaitRefusals(t, func() {
		s.TryRun("sh", "-c", "test -e $0 || fallocate -l 2G $0; cat /dev/zero >>$0", filler)
		// etcd has room set aside, which only large writes use up.
		s.TryRun("sh", "-c", "for i in 1 2 3 4 5 6 7 8; do head -c 900k /dev/urandom >/tmp/large; knarr kubectl --request-timeout=5s create configmap large-$$-$i --from-file=/tmp/large || break; done")
	})
	s.assertServes(t)
	s.process.Kill()
	s.awaitComplaint(t, "space")
	s.Remove(filler)
	if s.process.Exited() {
		s.start()
	}
	s.process.WaitReady()
	s.assertStillRuns(t, run)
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
}
