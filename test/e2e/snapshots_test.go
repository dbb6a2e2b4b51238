//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"knarr/internal/store/snapshot"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/test/lab"
)

const (
	snapshotsDir = serverDir + "/db/snapshots"
	s3Secret     = "s3-hush-hush"
	bucketDir    = "/opt/s3/backups/site/one/"
	k3sObject    = bucketDir + "etcd-snapshot-server-1700000000"
)

// startS3 runs versitygw with TLS, and returns the flags for a host that it has told of the CA.
func startS3(t *testing.T, host *lab.Host, clients ...*lab.Host) []string {
	t.Helper()
	installUnpacked(t, host, "s3")
	identity := newSelfSigned(t, time.Now(), host.IP)
	host.WriteFile("/opt/tls.pem", identity.cert+identity.key)
	host.Run("mkdir", "-p", "/opt/s3/backups", "/opt/metadata")
	host.Start("versitygw", "--access=knarr", "--secret="+s3Secret, "--port=:7070", "--cert=/opt/tls.pem",
		"--key=/opt/tls.pem",
		"posix", "--sidecar=/opt/metadata", "/opt/s3")
	awaitOutput(t, host.TryRun, []string{"curl", "-sk", "https://127.0.0.1:7070"}, "AccessDenied")
	for _, client := range clients {
		client.WriteFile("/etc/s3-ca.pem", identity.cert)
	}
	return []string{"--etcd-s3", "--etcd-s3-endpoint=" + host.IP + ":7070", "--etcd-s3-endpoint-ca=/etc/s3-ca.pem",
		"--etcd-s3-bucket=backups",
		"--etcd-s3-folder=site/one", "--etcd-s3-access-key=knarr", "--etcd-s3-secret-key=" + s3Secret}
}

func listSnapshots(t *testing.T, host *lab.Host, prefix, scheme string) (names []string) {
	t.Helper()
	var all []snapshot.Listed
	if err := json.Unmarshal([]byte(host.Run("knarr", "etcd-snapshot", "list", "-o", "json")), &all); err != nil {
		t.Fatal(err)
	}
	for _, listed := range all {
		if strings.HasPrefix(listed.Name, prefix) && strings.HasPrefix(listed.Location, scheme) {
			names = append(names, listed.Name)
		}
	}
	return names
}

func TestSnapshots(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	first, blank, agent, store := network.Host("server"), network.Host("blank"), network.Host("agent"),
		network.Host("store", lab.NoKnarr())
	s3 := startS3(t, store, first, blank)
	store.WriteFile(k3sObject, "a snapshot of k3s's")
	first.WriteManifest("web.yaml", configMapYAML("from-a-file", "1"))
	s := startServer(first, slices.Concat(s3, []string{lean, "--cluster-domain=saved.test",
		"--etcd-snapshot-schedule-cron=@every 4s", "--etcd-snapshot-retention=2", "--etcd-s3-retention=1"})...).ready()
	agent.WriteFile("/etc/hosts", "127.0.0.1 localhost\n"+first.IP+" cluster.test\n")
	agent.StartAgent("--server=https://cluster.test:6443", "--token", first.AgentToken()).WaitReady()
	pod := first.RunPod("survivor", lab.OnNode("agent"))
	container := containerOf(t, pod)
	first.Kubectl("create", "secret", "generic", "word", "--from-literal=word=open-sesame")

	testKeeping(t, s, store)
	saved, token := saveSnapshot(t, first, "--name=kept"), s.ServerToken()
	assertLacks(t, first.ReadFile(saved), "open-sesame", "PRIVATE KEY", "/registry/",
		token[strings.LastIndex(token, ":")+1:])
	first.Kubectl("create", "configmap", "later")
	first.Run("knarr", "token", "rotate")
	assertLacks(t, s.process.Log(), s3Secret)
	assertRefused(t, first.TryRun("knarr", "snapshot", "restore", saved), "stop it first")
	seen := revisionOf(t, first)
	s.process.Stop()

	// The same host has the old token in a file.
	testRefusedRestores(t, first, saved)
	assertSucceeded(t, first.TryRun("knarr", "server", "--cluster-reset", "--cluster-reset-restore-path="+path.Base(saved)),
		"into SQLite")
	first.Run("sh", "-c", "grep -q configmaps/default/later "+serverDir+"/db/old-*/state.db* && "+
		"test -s "+serverDir+"/old-*/tls/server-ca.key")
	s.arguments = nil
	s.start().ready()
	assertRefused(t, first.TryKubectl("get", "configmap", "later"), "not found")
	assertWatchesStartOver(t, first, seen)
	seen, newer := revisionOf(t, first), s.ServerToken()
	assertLacks(t, newer, token)
	s.process.Stop()
	first.Cut()

	restore := slices.Concat([]string{"knarr", "snapshot", "restore", path.Base(saved), "--cluster-init"}, s3)
	assertRefused(t, blank.TryRun(append(restore, "--token", newer)...), "token number 1", "nothing was changed")
	assertSucceeded(t, blank.TryRun(append(restore, "--token", token)...), "into embedded etcd")
	blank.StartServer().WaitReady()
	agent.WriteFile("/etc/hosts", "127.0.0.1 localhost\n"+blank.IP+" cluster.test\n")
	blank.Kubectl("delete", "node", "server")
	awaitKubectl(t, blank, "exec survivor -- cat /etc/resolv.conf", "saved.test")
	awaitKubectl(t, blank, "get pod survivor -o jsonpath={..containerID}", container)
	blank.RunPod("new", lab.OnNode("agent"))
	awaitKubectl(t, blank, "get secret word -o go-template={{.data.word|base64decode}}", "open-sesame")
	assertContains(t, blank.Kubectl("get", "configmap", "-n", "kube-system", "coredns", "-o", "yaml"), "saved.test")
	deployerOn(blank)(t).await("web", k3sv1.StateReady)
	assertWatchesStartOver(t, blank, seen)
}

func testKeeping(t *testing.T, s *server, store *lab.Host) {
	lab.Eventually(t, "the schedule to prune", func() error {
		taken := strings.Count(s.process.Log(), "saved the snapshot")
		if files, objects := listSnapshots(t, s.Host, "etcd-snapshot-server-", "file:"),
			listSnapshots(t, s.Host, "etcd-snapshot-", "s3://backups/site/one/"); taken < 4 ||
			len(files) != 2 || len(objects) != 2 {
			return fmt.Errorf("of %d, %v and %v are kept", taken, files, objects)
		}
		return nil
	})
	assertEqual(t, "another's object", store.ReadFile(k3sObject), "a snapshot of k3s's")
	awaitStatus(t, s.Host, "ok    snapshots     etcd-snapshot-server-",
		"ok    uploads       the last is s3://backups/site/one/")
	testCatchingUp(t, s, store)
	var taken []string
	for range 3 {
		taken = append(taken, path.Base(saveSnapshot(t, s.Host)))
	}
	assertEqual(t, "the copy in S3", store.ReadFile(bucketDir+taken[0]) == s.ReadFile(snapshotsDir+"/"+taken[0]), true)
	assertEqual(t, "the mode", s.Run("stat", "-c", "%a", snapshotsDir+"/"+taken[0]), "600")
	s.Run("knarr", "snapshot", "prune", "--snapshot-retention=2", "--s3-retention=2")
	s.Run("knarr", "snapshot", "delete", taken[2])
	assertEqual(t, "what is left", fmt.Sprint(listSnapshots(t, s.Host, "on-demand", "")),
		fmt.Sprint([]string{taken[1], taken[1]}))
	assertRefused(t, s.TryRun("knarr", "snapshot", "delete", "../state.db"), "there is no snapshot")
	assertRefused(t, s.TryRun("knarr", "snapshot", "save", "--s3-secret-key=wrong"), "Saved "+snapshotsDir,
		"s3://backups/site/one/")
	saveSnapshot(t, s.Host, "--s3=false", "--dir=/opt/elsewhere", "--snapshot-compress")
	assertContains(t, s.Run("knarr", "snapshot", "ls", "--s3=false", "--etcd-snapshot-dir=/opt/elsewhere"),
		"file:///opt/elsewhere/on-demand-server-")
}

func testCatchingUp(t *testing.T, s *server, store *lab.Host) {
	store.Run("nft", "add table inet outage; add chain inet outage input { type filter hook input priority 0; }; "+
		"add rule inet outage input tcp dport 7070 reject with tcp reset")
	refused := s.TryRun("knarr", "snapshot", "save", "--name=late")
	assertRefused(t, refused, "The server keeps trying")
	lab.Eventually(t, "status to fail", func() error {
		if result := s.TryRun("knarr", "status"); result.Code != 2 || !strings.Contains(result.Stdout, "FAIL  uploads") {
			return fmt.Errorf("it exits with %d:\n%s", result.Code, result.Output())
		}
		return nil
	})
	awaitKubectl(t, s.Host, "get --raw /metrics", `knarr_snapshot_failing{step="upload"} 1`,
		"\nknarr_snapshot_upload_age_seconds ")
	store.Run("nft", "delete table inet outage")
	awaitKubectl(t, s.Host, "get --raw /metrics", `knarr_snapshot_failing{step="upload"} 0`,
		"\nknarr_snapshot_uploads_pending 0")
	late := strings.Fields(refused.Stdout)[1]
	assertEqual(t, "the late copy in S3", store.ReadFile(bucketDir+path.Base(late)) == s.ReadFile(late), true)
	awaitStatus(t, s.Host, "ok    uploads")
}

func testRefusedRestores(t *testing.T, host *lab.Host, saved string) {
	const state = "cd " + serverDir + "; find . -type f -exec sha256sum {} + | sort"
	before, whole := host.Run("sh", "-c", state), host.ReadFile(saved)
	for wanted, content := range map[string]string{
		"checksum does not match": whole[:len(whole)/2] + "x" + whole[len(whole)/2+1:],
		"is damaged":              whole[:len(whole)-100],
		"not a knarr snapshot":    "SQLite format 3\x00",
		"has format 2":            strings.Replace(whole, `"format":1`, `"format":2`, 1),
	} {
		host.WriteFile("/opt/bad", content)
		assertRefused(t, host.TryRun("knarr", "snapshot", "restore", "/opt/bad"), wanted)
	}
	assertSameLines(t, host.Run("sh", "-c", state), before)
}
