package cri

import (
	"path/filepath"
	"slices"
	"testing"

	"knarr/internal/base/atomicfile"
	"knarr/pkg/daemons/config"
)

const confFile = "10-flannel.conflist"

// externalRuntime is a node whose runtime reads bin/ and conf/, which hold these files.
func externalRuntime(t *testing.T, files ...string) *config.Node {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	for _, file := range append(files, "data/cni/bridge", "data/cni/portmap", "bin/other", "conf/99-last.conf") {
		if err := atomicfile.Write(file, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	agent := config.Agent{CNIPlugin: true, CNIBinDir: "bin", CNIConfDir: "conf"}
	return &config.Node{DataDir: dir, Docker: true, AgentConfig: agent}
}

func TestOnlyMissingPluginsAreLinkedAndRemoved(t *testing.T) {
	node := externalRuntime(t, "bin/portmap")
	for range 2 {
		err := Lend(node, confFile)
		if want := []string{"conf/" + confFile, "bin/bridge"}; err != nil || !slices.Equal(Lent(node), want) {
			t.Fatalf("got %q, %v", Lent(node), err)
		}
	}
	if !IsStillLent("bin/bridge", confFile) || IsStillLent("bin/portmap", confFile) {
		t.Error("knarr's link is not told from the runtime's own plugin")
	}
	node.Docker = false
	err := Lend(node, confFile)
	if left, _ := filepath.Glob("bin/*"); err != nil || !slices.Equal(left, []string{"bin/other", "bin/portmap"}) {
		t.Errorf("with the embedded containerd again: %q, %v", left, err)
	}
}

func TestANetworkThatComesFirstIsRefused(t *testing.T) {
	for file, refused := range map[string]bool{
		"05-cilium.conflist": true, "00.json": true, confFile: true,
		"05-cilium.conflist.bak": false, "87-podman.conf": false,
	} {
		if err := Lend(externalRuntime(t, "conf/"+file), confFile); (err != nil) != refused {
			t.Errorf("%s: got %v", file, err)
		}
	}
}
