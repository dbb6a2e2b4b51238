//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"knarr/internal/protocol/join"
	"knarr/test/lab"
)

// guarded is a server with two agents. All got their tokens as arguments, and log all that they can.
type guarded struct {
	lab              *lab.Lab
	server, one, two *lab.Host
	running          []*lab.Process
}

func TestGuards(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	server, one, two := network.Host("server"), network.Host("one"), network.Host("two")
	server.WriteFile(serverDir+"/static/open.txt", "for the cluster")
	running := []*lab.Process{server.StartServer("--cluster-init", "--disable=coredns,metrics-server", "--debug",
		"--token=hush-for-servers", "--agent-token", "hush-for-agents").WaitReady()}
	running = append(running, one.Join(server, "--debug"), two.Join(server, "--debug"))
	running[1].WaitReady()
	running[2].WaitReady()
	runAll(t, func(t *testing.T) guarded {
		return guarded{network, server.For(t), one.For(t), two.For(t), running}
	}, []subtest[guarded]{
		{"every route with every credential", testEveryRouteWithEveryCredential},
		{"a node gets nothing of another's", testNodesStayApart},
		{"paths stay in their directories", testPathsStayInside},
		{"large requests are refused", testLargeRequest},
		{"static files are for the cluster", testStaticFiles},
		{"no token shows", testNoTokenShows},
		{"a deleted node stays out", testDeletedNode},
	}...)
}

func testNodesStayApart(t *testing.T, c guarded) {
	c.server.Kubectl("create", "secret", "generic", "for-two", "--from-literal=word=open-sesame")
	pod := c.server.RunPod("on-two", lab.OnNode("two"), func(pod *corev1.Pod) {
		pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{
			SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "for-two"}},
		}}
	})
	c.two.Kubectl("--kubeconfig", lab.DataDir+"/agent/kubelet.kubeconfig", "get", "secret", "for-two")
	for _, identity := range []string{"kubelet", "kubeproxy", "k3scontroller"} {
		for _, command := range []string{
			"get secret for-two", "get secrets -A", "get secret -n kube-system two.node-password.k3s",
			"delete node two", "get --raw /api/v1/nodes/two/proxy/pods",
		} {
			assertRefused(t, c.one.TryKubectl(append(strings.Fields(command),
				"--kubeconfig", lab.DataDir+"/agent/"+identity+".kubeconfig")...), "Forbidden")
		}
	}

	// An agent has its token besides its certificates.
	one := nodeOn(t, c.one, "client-kubelet")
	for _, one.node = range []string{"two", "server"} {
		one.token = secretOf(c.server, "agent-token")
		assertEqual(t, "the certificates of "+one.node,
			c.ask(t, 100, one, route{method: "POST", path: join.CertificatesPath, body: "{}"}), http.StatusForbidden)
		assertEqual(t, "the tunnel of "+one.node, c.ask(t, 100, one, route{method: "GET", path: join.ConnectPath}),
			http.StatusUnauthorized)
	}
	// Nor does it get the other's traffic by reporting the other's address.
	kubelet := c.server.RESTConfig()
	kubelet.Impersonate = rest.ImpersonationConfig{UserName: "system:node:one", Groups: []string{"system:nodes"}}
	patch := fmt.Appendf(nil,
		`{"status":{"addresses":[{"type":"InternalIP","address":%q},{"type":"Hostname","address":"two"}]}}`, c.two.IP)
	if _, err := kubernetes.NewForConfigOrDie(kubelet).CoreV1().Nodes().Patch(t.Context(), "one", types.MergePatchType,
		patch, metav1.PatchOptions{}, "status"); err != nil {
		t.Fatal(err)
	}
	assertEqual(t, "the pod's secret", strings.TrimSpace(pod.Exec("sh", "-c", "echo $word")), "open-sesame")
}

func testPathsStayInside(t *testing.T, c guarded) {
	c.server.Run("ln", "-s", "../token", serverDir+"/static/link")
	c.server.Run("ln", "-s", serverDir, serverDir+"/static/up")
	for _, path := range []string{"../token", "..%2ftoken", "%2e%2e/token", "/" + tokenFile, "link", "up/token", ""} {
		assertEqual(t, path, c.ask(t, 101, caller{}, route{method: "GET", path: "/static/" + path}), http.StatusNotFound)
	}

	var hostile bytes.Buffer
	files := tar.NewWriter(&hostile)
	for _, header := range []tar.Header{
		{Name: "opt/", Typeflag: tar.TypeDir, Mode: 0o755}, {Name: "out", Typeflag: tar.TypeSymlink, Linkname: "/opt"},
		{Name: "out/escaped"}, {Name: "/opt/escaped"}, {Name: strings.Repeat("../", 12) + "opt/escaped"},
	} {
		if err := files.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
	}
	// The same names are tried as an archive, and as the layer of an image in Docker's format.
	var image bytes.Buffer
	outer, err := tar.NewWriter(&image), files.Close()
	for name, content := range map[string]string{
		"layer.tar": hostile.String(),
		"config.json": fmt.Sprintf(`{"os":"linux","architecture":%q,"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`,
			runtime.GOARCH, sha256.Sum256(hostile.Bytes())),
		"manifest.json": `[{"Config":"config.json","RepoTags":["example.test/climber:1"],"Layers":["layer.tar"]}]`,
	} {
		err = errors.Join(err, outer.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))}))
		_, writeErr := outer.Write([]byte(content))
		err = errors.Join(err, writeErr)
	}
	if err := errors.Join(err, outer.Close()); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{"/hostile.tar": hostile.String(), "/climber.tar": image.String()} {
		c.one.WriteFile(lab.ImagesDir+name, content)
		t.Log(c.running[1].For(t).WaitForLog(" " + lab.ImagesDir + name + ": "))
	}
	assertLacks(t, c.one.Run("ls", "/opt"), "escaped")
}

func testLargeRequest(t *testing.T, c guarded) {
	agent := caller{name: "large", token: secretOf(c.server, "agent-token")}
	for size, answer := range map[int]int{
		join.MaxMessageBytes - 2: http.StatusOK,
		join.MaxMessageBytes:     http.StatusBadRequest,
	} {
		assertEqual(t, fmt.Sprint(size, " spaces"), c.ask(t, 102, agent,
			route{method: "POST", path: join.CertificatesPath, body: strings.Repeat(" ", size) + "{}"}), answer)
	}
}

func testNoTokenShows(t *testing.T, c guarded) {
	secrets := []string{"hush-for", nodeOn(t, c.one, "client-kubelet").password,
		nodeOn(t, c.server, "client-kubelet").password}
	kinds := strings.Fields(c.server.Kubectl("api-resources", "--verbs=list", "-o", "name"))
	shown := map[string]string{"the API's objects": c.server.Kubectl("get", strings.Join(kinds, ","), "-A", "-o", "yaml")}
	for i, host := range []*lab.Host{c.server, c.one} {
		shown["the log of "+host.Name] = c.running[i].Log()
		for _, command := range []string{
			"cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ | tr '\\0' ' '", "knarr status -o json",
			"cat /run/knarr/state.json",
			"knarr doctor --bundle; tar -xzOf knarr-bundle-*.tar.gz",
		} {
			shown[command+" on "+host.Name] = host.TryRun("sh", "-c", "cd /root; "+command).Stdout
		}
	}
	for where, text := range shown {
		assertEqual(t, where+" is empty", len(text) < 100, false)
		for line := range strings.Lines(text) {
			for _, secret := range secrets {
				if strings.Contains(line, secret) {
					t.Errorf("%s has a secret in: %.300s", where, line)
				}
			}
		}
	}
}
