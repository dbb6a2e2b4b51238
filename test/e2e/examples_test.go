//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"knarr/test/lab"
)

const (
	examplesSource = "../../examples"
	examplesDir    = "/tmp/examples"
	// helloImage is the image in examples/hello.yaml. The toolbox is BusyBox too, and stands in for it.
	helloImage = "docker.io/library/busybox:1.37"
)

// testExamples follows docs/tutorial.md on a server that has Traefik's stand-in, and removes all that it adds.
func testExamples(t *testing.T, server, outsider *lab.Host) {
	for _, path := range copyExamples(t, server) {
		assertContains(t, server.Run("knarr", "addon", "check", path), "ok, objects:")
	}
	server.WriteFile(lab.ImagesDir+"/busybox.tar", lab.ImageArchive(t, helloImage))
	lab.AwaitOutput(t, server, "knarr ctr images ls -q", helloImage)

	server.Run("cp", examplesDir+"/hello.yaml", lab.ManifestsDir)
	assertContains(t, server.Run("sh", "-c", "knarr addon wait hello traefik 2>&1"), "hello: Ready", "traefik: Ready")
	first := helloGreeting(t, server)
	address, port := helloBackend(server)
	assertEqual(t, "the page", awaitAnswer(t, server, address, port, "/", first), first)

	server.Kubectl("delete", "pod", "-l", "app=hello")
	server.Kubectl("rollout", "status", "deployment/hello")
	both := first + "\n" + helloGreeting(t, server)
	awaitAnswer(t, server, address, port, "/", both)
	assertEqual(t, "the volume", server.Run("sh", "-c", "cat "+storageRoot+"/*_default_hello/index.html"), both)

	server.Run("cp", examplesDir+"/hello-port.yaml", lab.ManifestsDir)
	server.Run("knarr", "addon", "wait", "hello-port")
	awaitAnswer(t, outsider, server.IP, "8080", "/", both)
	awaitAnswer(t, server, "127.0.0.1", "8080", "/", both)

	server.Run("rm", manifestPath("hello.yaml"), manifestPath("hello-port.yaml"))
	server.Kubectl("wait", "-n", "kube-system", "--for=condition=Orphaned", "addon/hello", "addon/hello-port")
	pruned := server.Run("knarr", "addon", "prune", "--force", "hello", "hello-port")
	assertContains(t, pruned, "delete Ingress default/hello", "delete PersistentVolumeClaim default/hello")
	awaitCommand(t, server, "knarr kubectl get ingress,service,pod,pvc,pv; ls "+storageRoot, []string{"kubernetes"}, "hello")
}

// copyExamples returns the manifests' paths on the host.
func copyExamples(t *testing.T, host *lab.Host) []string {
	t.Helper()
	sources, err := filepath.Glob(examplesSource + "/*.yaml")
	if err != nil || len(sources) == 0 {
		t.Fatalf("found no manifests in %s: %v", examplesSource, err)
	}
	var paths []string
	for _, source := range sources {
		content, err := os.ReadFile(source)
		if err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(examplesDir, filepath.Base(source))
		host.WriteFile(path, string(content))
		paths = append(paths, path)
	}
	return paths
}

// helloGreeting is the line that the app's present pod adds to the page.
func helloGreeting(t *testing.T, server *lab.Host) string {
	t.Helper()
	return "Hello from " + awaitKubectl(t, server, "get pod -l app=hello -o jsonpath={.items[0].metadata.name}", "hello-")
}

// helloBackend is where the Ingress leads. Traefik's stand-in routes nothing, so the test goes there itself.
func helloBackend(server *lab.Host) (address, port string) {
	const backend = "jsonpath={.spec.rules[0].http.paths[0].backend.service"
	service := server.Kubectl("get", "ingress", "hello", "-o", backend+".name}")
	port = server.Kubectl("get", "ingress", "hello", "-o", backend+".port.number}")
	return server.Kubectl("get", "service", service, "-o", "jsonpath={.spec.clusterIP}"), port
}
