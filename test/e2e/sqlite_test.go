//go:build e2e

package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"knarr/test/lab"
)

func mebibytesOf(host *lab.Host, path string) int {
	info, err := host.Stat(path)
	if err != nil {
		return 0
	}
	return int(info.Size() >> 20)
}

func TestSQLiteOnASlowSmallDisk(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	disk := host.MountDisk(serverDir+"/db", 128)
	s := startServer(host, "--disable=metrics-server,coredns", "--etcd-disable-snapshots",
		"--etcd-snapshot-schedule-cron=@every 1s",
		"--kube-apiserver-arg=event-ttl=8s").ready()
	pod := host.RunPod("survivor")
	container := containerOf(t, pod)

	disk.Throttle(16 << 20)
	largestFile, largestLog := churn(t, host)
	t.Logf("at their largest, the database had %d MiB and its log %d MiB", largestFile, largestLog)
	if largestFile > 48 || largestLog > 24 {
		t.Error("that is over the bounds")
	}

	w := startWriters(t, s)
	w.AwaitMore(t)
	fillDisk(host)
	writeUntil(t, host, func(err error) error { return missing(fmt.Sprint(err), "disk is full") })
	s.process.WaitForLog("the datastore cannot be written: free space")
	awaitStatus(t, host, "FAIL  datastore", "writes resume by themselves")
	pod.Exec("true")
	host.Remove(serverDir + "/db/filler")
	s.process.WaitForLog("the datastore can be written again")
	w.AwaitMore(t)
	w.Verify(t, clientsOf(s)...)
	assertLacks(t, s.process.Log(), "restarting", "snapshot")

	// The host is unplugged and moved. The deletion takes the Event to the disk.
	const address = "192.0.2.102"
	event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: "before-the-move"},
		InvolvedObject: corev1.ObjectReference{Namespace: metav1.NamespaceDefault}}
	if _, err := host.Client().CoreV1().Events(metav1.NamespaceDefault).Create(t.Context(), event,
		metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	host.Kubectl("delete", "configmaps", "--all", "--wait=false")
	s.process.Kill()
	readdress(host, address)
	host.StartServer(append(s.arguments, "--kube-apiserver-arg=etcd-compaction-interval=2s")...).WaitReady()
	awaitKubectl(t, host, "get endpointslices kubernetes -o jsonpath=[{..addresses[*]}]", "["+address+"]")
	lab.Eventually(t, "the Event to expire", func() error {
		if host.Kubectl("get", "event", event.Name, "--ignore-not-found") != "" {
			return errors.New("it is still there")
		}
		return nil
	})
	lab.Eventually(t, "space to be given back", func() error {
		if size := mebibytesOf(host, database); size > 12 {
			return fmt.Errorf("the database has %d MiB", size)
		}
		return nil
	})
	assertEqual(t, "the pod's container", containerOf(t, pod), container)
}

// churn rewrites a few objects with more than the disk holds, and checks that a watcher sees each write.
func churn(t *testing.T, host *lab.Host) (largestFile, largestLog int) {
	const clients, rounds, valueBytes = 8, 100, 128 << 10
	maps := host.Client().CoreV1().ConfigMaps(metav1.NamespaceDefault)
	watcher, err := maps.Watch(t.Context(), metav1.ListOptions{LabelSelector: "churn"})
	if err != nil {
		t.Fatal(err)
	}
	defer watcher.Stop()
	var running sync.WaitGroup
	defer running.Wait()
	for client := range clients {
		running.Go(func() {
			object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("churn-", client),
				Labels: map[string]string{"churn": ""}}}
			_, err := maps.Create(t.Context(), object, metav1.CreateOptions{})
			for round := 0; round < rounds && err == nil; round++ {
				object.BinaryData = map[string][]byte{"noise": make([]byte, valueBytes)}
				rand.Read(object.BinaryData["noise"])
				_, err = maps.Update(t.Context(), object, metav1.UpdateOptions{})
			}
			if err != nil {
				t.Error(err)
				watcher.Stop()
			}
		})
	}
	seen := 0
	for event := range watcher.ResultChan() {
		largestFile, largestLog = max(largestFile, mebibytesOf(host, database)),
			max(largestLog, mebibytesOf(host, database+"-wal"))
		if event.Type == watch.Modified {
			if seen++; seen == clients*rounds {
				return largestFile, largestLog
			}
		}
	}
	t.Fatalf("the watch ended after %d of %d writes", seen, clients*rounds)
	return 0, 0
}
