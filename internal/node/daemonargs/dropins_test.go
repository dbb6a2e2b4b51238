package daemonargs

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	logsapi "k8s.io/component-base/logs/api/v1"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host"
)

const dropInHeader = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := atomicfile.Write(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestDropInsAreMergedInOrder(t *testing.T) {
	t.Chdir(t.TempDir())
	node := testNode("d")
	node.AgentConfig.ExtraKubeletArgs = []string{"config=mine.yaml", "config-dir=mine.d"}
	const dir = "d/agent/etc/kubelet.conf.d/"
	want := []string{dir + defaultsFile, dir + "05.conf", "mine.yaml", dir + "15.conf", "mine.d/a.conf", dir + "30.conf"}
	for _, path := range slices.Concat(want[1:], []string{dir + "notes.txt", dir + namedFile}) {
		writeFile(t, path, dropInHeader)
	}
	dropIns, warnings, err := DropIns(node, KubeletDefaults(node, host.Traits{}, logsapi.LoggingConfiguration{}))
	var got []string
	for _, dropIn := range dropIns {
		got = append(got, dropIn.Path)
	}
	if err != nil || warnings != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %q, %v", got, warnings, err)
	}
}

func TestMistakesInDropIns(t *testing.T) {
	for _, c := range []struct{ content, warning, problem string }{
		{content: dropInHeader + "evictionHard: {memory.available: 5%}"},
		{content: dropInHeader + "maxPod: 3", warning: "50.conf: the kubelet ignores part of it"},
		{content: dropInHeader + "maxPods: many", problem: "50.conf: json: cannot unmarshal string"},
		{content: "maxPods: 3", problem: "50.conf: it must say apiVersion: kubelet.config.k8s.io/v1beta1"},
	} {
		node := testNode(t.TempDir())
		writeFile(t, filepath.Join(dropInDir(node), "50.conf"), c.content)
		_, warnings, err := DropIns(node, KubeletDefaults(node, host.Traits{}, logsapi.LoggingConfiguration{}))
		if (warnings == nil) != (c.warning == "") || !strings.Contains(fmt.Sprint(warnings), c.warning) {
			t.Errorf("%q: the warnings are %q", c.content, warnings)
		}
		if (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%q: got %v", c.content, err)
		}
	}
}
