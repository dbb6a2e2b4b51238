//go:build e2e

package e2e

import "testing"

// testOthersFilesStay runs on the installed server, and restarts nothing.
func testOthersFilesStay(t *testing.T, c *installation) {
	const script, program = "/root/k3s-uninstall.sh", "/usr/local/bin/ctr"
	saved := c.server.ReadFile(dropIn)
	c.server.WriteFile(script, "k3s's own")
	for wanted, command := range map[string]string{
		script + " is there already": "UNINSTALL_K3S_SH=" + script + " knarr install",
		"/root is there already":     "KILLALL_K3S_SH=/root knarr install",
		"/root is a directory":       "knarr install --write-kubeconfig=/root",
		"is not a kubeconfig":        "knarr install --write-kubeconfig=" + script,
	} {
		assertRefused(t, c.server.TryRun("sh", "-c", command), wanted, "nothing was changed")
	}
	assertEqual(t, "the script", c.server.ReadFile(script), "k3s's own")
	assertEqual(t, "the drop-in", c.server.ReadFile(dropIn), saved)
	c.server.Remove(script)

	c.server.Remove(program)
	c.server.WriteFile(program, "the host's own")
	c.server.Run("env", "INSTALL_KNARR_SYMLINK=force", "knarr", "install")
	assertEqual(t, "the displaced program", c.server.ReadFile(program+".before-knarr"), "the host's own")

	c.server.Run("env", "INSTALL_KNARR_SYMLINK=skip", "knarr", "install")
	c.server.Remove("/usr/local/bin/crictl")
	c.server.Run("knarr", "install")
	assertLacks(t, c.server.Run("ls", "/usr/local/bin"), "crictl")
	c.server.Run("env", "INSTALL_KNARR_SYMLINK=", "knarr", "install")
	assertContains(t, c.server.Run("ls", "/usr/local/bin"), "crictl")
}
