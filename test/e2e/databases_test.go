//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"knarr/test/lab"
)

func TestExternalDatastores(t *testing.T) {
	t.Parallel()
	for _, database := range databaseServers() {
		t.Run(database.name, func(t *testing.T) { testExternalDatastore(t, database) })
	}
}

func testExternalDatastore(t *testing.T, database databaseServer) {
	network := lab.New(t)
	db, hostA, hostB := network.Host("db", lab.NoKnarr()), network.Host("a"), network.Host("b")
	identity := database.install(t, db)
	for _, host := range []*lab.Host{hostA, hostB} {
		host.WriteFile("/etc/db/ca.pem", identity.cert)
		host.WriteFile("/etc/db/key.pem", identity.key)
	}
	hostA.WriteFile("/etc/db/other.pem", newSelfSigned(t, time.Now(), db.IP).cert)
	reach := []string{"--datastore-endpoint=" + strings.ReplaceAll(database.endpoint, "HOST", db.IP),
		"--datastore-cafile=/etc/db/ca.pem"}
	if database.name == "etcd" {
		reach = append(reach, "--datastore-certfile=/etc/db/ca.pem", "--datastore-keyfile=/etc/db/key.pem")
	}
	arguments := slices.Concat(reach, []string{"--token=shared", "--secrets-encryption-provider=aescbc",
		"--disable=metrics-server,coredns"})

	// Both wait for the database, and so found the cluster at the same moment.
	a, b := startServer(hostA, arguments...), startServer(hostB, arguments...)
	a.process.WaitForLog("waiting for the datastore")
	b.process.WaitForLog("waiting for the datastore")
	running := database.start(db)
	a.ready()
	b.ready()
	const shared = "cd " + serverDir + "; cat token tls/*-ca.key tls/service.key cred/encryption-config.json | sha256sum"
	assertEqual(t, "the credentials", b.Run("sh", "-c", shared), a.Run("sh", "-c", shared))
	awaitStatus(t, b.Host, database.kind+" answers", "2 of 2 Ready")
	pod := a.RunPod("survivor", lab.OnNode("b"))
	container := containerOf(t, pod)

	a.Kubectl("create", "secret", "generic", "word", "--from-literal=word=open-sesame")
	a.Kubectl("create", "configmap", "saved", "--from-literal=word=in-the-clear")
	stored := db.Run("sh", "-c", database.current+
		" | grep -aoE 'in-the-clear|open-sesame|k8s:enc:aescbc|PRIVATE KEY' | sort -u")
	assertEqual(t, "what the database shows", stored, "in-the-clear\nk8s:enc:aescbc")
	awaitCommand(t, b.Host, "knarr secrets-encrypt status", []string{"reencrypt_finished, on all servers"})
	assertPagesAddUp(t, a.Host)
	if database.name == "postgresql" {
		testDormantKind(t, b.Host, a.Host)
	}

	w := startWriters(t, a, b)
	w.AwaitMore(t)
	running.Signal(map[bool]syscall.Signal{true: syscall.SIGQUIT, false: syscall.SIGKILL}[database.name == "postgresql"])
	running.Wait()
	a.process.WaitForLog("the datastore (" + database.kind + ") is away; pods keep running")
	awaitStatus(t, a.Host, "FAIL  datastore")
	database.start(db)
	a.process.WaitForLog("the datastore is back")
	w.AwaitMore(t)
	w.Verify(t, clientsOf(a, b)...)

	snapshot := saveSnapshot(t, a.Host)
	a.Kubectl("create", "configmap", "later")
	seen := revisionOf(t, a.Host)
	restore := slices.Concat([]string{"knarr", "snapshot", "restore", snapshot}, reach)
	a.process.Stop()
	assertRefused(t, a.TryRun(restore...), "stop knarr on every server")
	b.process.Stop()
	assertSucceeded(t, a.TryRun(restore...), database.aside)
	assertContains(t, refusal(t, b.Host, slices.Concat(reach, []string{"--token=wrong"})...), "the token differs")
	impostor := a.StartServer(append(slices.Clone(arguments), "--datastore-cafile=/etc/db/other.pem")...)
	assertContains(t, impostor.WaitForLog("waiting for the datastore"),
		map[bool]string{true: "TLS", false: "certificate"}[database.name == "etcd"])
	impostor.Stop()
	a.start().ready()
	b.start().ready()
	awaitKubectl(t, b.Host, "get secret word -o go-template={{.data.word|base64decode}}", "open-sesame")
	assertRefused(t, b.TryKubectl("get", "configmap", "later"), "not found")
	assertWatchesStartOver(t, b.Host, seen)
	assertEqual(t, "the pod's container", containerOf(t, pod), container)
	if database.name == "etcd" {
		testServerStaysOut(t, a, b)
	} else {
		assertContains(t, a.Run("knarr", "token", "join", "--role=server"), "KNARR_DATASTORE_ENDPOINT=",
			"KNARR_DATASTORE_CAFILE=/etc/db/ca.pem")
	}
	if database.oldVault != "" {
		b.process.Stop()
		a.process.Stop()
		a.arguments = append(a.arguments, "--kube-apiserver-arg=etcd-compaction-interval=2s")
		// The first step towards keys of one's own.
		a.WriteFile("/etc/db/keys.json", a.ReadFile(serverDir+"/cred/encryption-config.json")+"\n")
		a.arguments = append(a.arguments, "--kube-apiserver-arg=encryption-provider-config=/etc/db/keys.json")
		a.start().ready().Run("knarr", "token", "rotate")
		awaitKubectl(t, a.Host, "get secret word -o go-template={{.data.word|base64decode}}", "open-sesame")
		a.process.WaitForLog("your encryption-provider-config replaces the cluster's keys")
		w = startWriters(t, a)
		awaitOutput(t, db.TryRun, []string{"sh", "-c", database.oldVault}, "1000")
		w.Verify(t, clientsOf(a)...)
	}
	assertLacks(t, impostor.Log()+a.process.Log()+a.Run("ps", "-ef"), databasePassword)
}
