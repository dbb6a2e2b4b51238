//go:build e2e

package e2e

import "testing"

func testKubeconfigElsewhere(t *testing.T, s defaultServer) {
	laptop := s.lab.Host("laptop").For(t)
	kubectlWith := func(arguments ...string) string {
		t.Helper()
		printed := s.host.TryRun(append([]string{"knarr", "kubeconfig"}, arguments...)...)
		assertSucceeded(t, printed, "full control of the cluster until")
		laptop.WriteFile("/root/cluster.yaml", printed.Stdout)
		return laptop.Run("sh", "-ec",
			"export KUBECONFIG=/root/cluster.yaml; knarr kubectl config view; knarr kubectl get nodes -o name")
	}
	direct := kubectlWith()
	assertContains(t, direct, "server: "+s.host.ServerURL(), "current-context: server", "node/server")
	assertLacks(t, direct, "tls-server-name", "insecure")

	// The API's certificate does not have this name.
	laptop.WriteFile("/etc/hosts", s.host.IP+" door.example\n")
	named := kubectlWith("--server=https://door.example:6443", "--name=home")
	assertContains(t, named, "server: https://door.example:6443", "current-context: home", "node/server")
	assertLacks(t, named, "insecure")

	assertRefused(t, s.host.TryRun("knarr", "kubeconfig", "--server=door.example"), "https://HOST:6443")
	assertRefused(t, laptop.TryRun("knarr", "kubeconfig"), "a server that is running on this host")
	assertRefused(t, s.host.TryRun("knarr", "token", "join", "--role=server"), "SQLite", "--cluster-init")
}
