//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/host"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/test/lab"
)

func testCompose(t *testing.T, d deployer) {
	d.WriteFile(lab.ImagesDir+"/busybox.tar", lab.ImageArchive(t, helloImage))
	lab.AwaitOutput(t, d, "knarr ctr images ls -q", helloImage)
	runTogether(t, deployerOn(d.Host), []subtest[deployer]{
		{"the example", testComposeExample},
		{"a single pod", testComposeSinglePod},
		{"a shared namespace", testComposeSharedNamespace},
		{"a renamed folder", testComposeRenamedFolder},
		{"faults and other people's namespaces", testComposeFaults},
	}...)
}

// toolboxProject puts the lab's image, and a quick stop, where the text says TOOLBOX.
func toolboxProject(text string) string {
	return strings.ReplaceAll(text, "TOOLBOX", "image: "+lab.ToolboxImage+"\n    stop_grace_period: 1s")
}

// awaitProject also fails with the pods' states, which say more than the Addon does.
func (d deployer) awaitProject(name, namespace string) {
	d.t.Helper()
	if result := d.addonCommand("wait", "--timeout", "90s", name); result.Err != nil {
		d.t.Fatalf("%s\n%s", result.Output(), d.TryKubectl("describe", "pods", "-n", namespace).Output())
	}
}

func (d deployer) removeProject(folder string) {
	d.t.Helper()
	d.Remove(manifestPath(folder + "/compose.yaml"))
	d.await(folder+".compose", k3sv1.StateOrphaned)
}

func (d deployer) namespaceStays(name string) bool {
	d.t.Helper()
	namespace, err := d.client.CoreV1().Namespaces().Get(d.t.Context(), name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		d.t.Fatal(err)
	}
	return err == nil && namespace.DeletionTimestamp == nil
}

func testComposeExample(t *testing.T, d deployer) {
	for _, name := range []string{"compose.yaml", ".env", "stock.txt"} {
		content, err := os.ReadFile(filepath.Join(examplesSource, "compose", name))
		if err != nil {
			t.Fatal(err)
		}
		d.WriteFile("/tmp/market/"+name, string(content))
	}
	assertSucceeded(t, d.addonCommand("check", "/tmp/market"), "ok, objects:")
	assertSucceeded(t, d.addonCommand("render", "/tmp/market/compose.yaml"), "kind: Job", "type: LoadBalancer")
	d.Run("cp", "-r", "/tmp/market", lab.ManifestsDir)
	d.awaitProject("market.compose", "market")
	const page = "Welcome to the corner shop\nApples and pears"
	assertEqual(t, "the page", awaitAnswer(t, d.Host, d.IP, "8080", "/", page), page)
	awaitAnswer(t, d.Host, "127.0.0.1", "8080", "/", page)
	assertSucceeded(t, d.addonCommand("diff", manifestPath("market")), "no changes")
	assertContains(t, d.Kubectl("logs", "-n", "market", "deployment/web", "-c", "wait-until-stock-room-healthy"),
		"waiting until stock-room is healthy")

	const edited = "SHOP_NAME='$(HOSTNAME) & $$ons'\n"
	d.WriteFile("/tmp/market/.env", edited)
	diff := assertSucceeded(t, d.addonCommand("diff", "/tmp/market"), "update Deployment market/web", "(hidden, changed)")
	assertLacks(t, diff, "$$ons", "Deployment market/stock-room")
	d.WriteManifest("market/.env", edited)
	awaitAnswer(t, d.Host, d.IP, "8080", "/", "Welcome to $(HOSTNAME) & $$ons\nApples and pears")

	d.removeProject("market")
	assertSucceeded(t, d.addonCommand("prune", "market.compose"), "delete Deployment market/web",
		"keep PersistentVolumeClaim market/stock", "keep Namespace market: deleting it loses PersistentVolumeClaim market/stock")
	assertEqual(t, "the volume", d.Run("sh", "-c", "cat "+storageRoot+"/*_market_stock/index.html"), "Apples and pears")
	d.Kubectl("delete", "pvc", "-n", "market", "stock", "--wait=false")
	assertSucceeded(t, d.addonCommand("prune", "market.compose"), "delete Namespace market")
	assertEqual(t, "the namespace stays", d.namespaceStays("market"), false)
}

func testComposeSinglePod(t *testing.T, d deployer) {
	d.WriteManifest("solo/compose.yaml", toolboxProject(`x-knarr: {strategy: single-pod}
services:
  back:
    TOOLBOX
    volumes: [www:/www]
    healthcheck: {test: [CMD, test, '$$$$(PORT)', '!=', '$$(PORT)'], start_interval: 1s}
  fetch:
    TOOLBOX
    entrypoint: [sh, -c]
    command: ['until wget -qO /out/index.html http://back:8080/; do sleep 1; done; echo "$$0" >>/out/index.html', '$$(X)$$$$']
    environment: {X: expanded}
    volumes: [./out:/out]
    depends_on: {back: {condition: service_healthy}}
  front:
    TOOLBOX
    entrypoint: httpd -f -p 81 -h /out
    volumes: [./out:/out:ro]
    ports: ["127.0.0.1:8081:81"]
    depends_on: {fetch: {condition: service_completed_successfully}}
volumes: {www: }
`))
	d.awaitProject("solo.compose", "solo")
	// back answers with its host name only if its volume has got the image's script.
	assertContains(t, awaitAnswer(t, d.Host, "127.0.0.1", "8081", "/", "solo-"), "\n$(X)$$")
	assertEqual(t, "pods", len(strings.Fields(d.Kubectl("get", "pods", "-n", "solo", "-o", "name"))), 1)
	awaitNoAnswer(t, d.Host, d.IP, "8081")

	// A neighbour that sends packets for 127.0.0.1 to the host does not get in either.
	pod := d.RunPod("compose-neighbour")
	inPod := d.NetworkOf(pod)
	err := inPod.Do(func() error {
		loopback := &netlink.Addr{IPNet: host.IPNet(netip.MustParsePrefix("127.0.0.1/8")), LinkIndex: 1}
		return errors.Join(netlink.AddrDel(nil, loopback),
			os.WriteFile("/proc/sys/net/ipv4/conf/all/route_localnet", []byte("1"), 0))
	})
	if err != nil {
		t.Fatal(err)
	}
	assertLacks(t, pod.TryExec("timeout", "2", "wget", "-qO-", "http://127.0.0.1:8081/").Output(), "solo-")
	d.Kubectl("delete", "pod", pod.Name, "--wait=false")

	// What a container has written is no manifest, even once the Compose file is gone.
	d.WriteManifest("solo/out/written.yaml", configMapYAML("written-by-a-container", "x"))
	d.removeProject("solo")
	assertSucceeded(t, d.addonCommand("prune", "--force", "solo.compose"), "delete PersistentVolumeClaim solo/www")
	d.awaitNoAddon("solo.compose")
	d.awaitNoAddon("solo.out.written")
	d.assertNoConfigMap("written-by-a-container")
}

func testComposeSharedNamespace(t *testing.T, d deployer) {
	d.Kubectl("create", "namespace", "commons")
	const shared = "x-knarr: {strategy: shared-namespace, namespace: commons}\n"
	d.WriteManifest("tiers/settings.yaml", "first")
	d.WriteManifest("tiers/token.txt", "sesame")
	d.WriteManifest("tiers/compose.yaml", toolboxProject(shared+`services:
  app:
    TOOLBOX
    networks: [default, back]
    ports: ["8082:8080"]
    secrets: [token]
    volumes: [./settings.yaml:/settings.yaml:ro]
  db:
    TOOLBOX
    container_name: Tiers_DB_1
    networks: [back]
networks: {back: {internal: true}}
secrets: {token: {file: token.txt}}
`))
	d.WriteManifest("visitor/compose.yaml", toolboxProject(shared+"services:\n  guest:\n    TOOLBOX\n"))
	d.awaitProject("tiers.compose", "commons")
	d.awaitProject("visitor.compose", "commons")
	in := func(workload string) string { return "knarr kubectl exec -n commons deployment/" + workload + " -- " }
	const fetch = "timeout 2 wget -qO- http://"
	awaitCommand(t, d.Host, in("tiers-app")+fetch+"Tiers_DB_1:8080/", []string{"tiers-db-"})
	awaitCommand(t, d.Host, in("visitor-guest")+fetch+"app:8080/", []string{"tiers-app-"})
	assertLacks(t, d.TryRun("sh", "-c", in("visitor-guest")+fetch+"db:8080/").Output(), "tiers-db-")
	assertLacks(t, d.TryRun("sh", "-c", in("tiers-db")+fetch+"guest:8080/").Output(), "visitor-guest-")

	d.WriteManifest("tiers/.new", "second")
	d.Run("mv", manifestPath("tiers/.new"), manifestPath("tiers/settings.yaml"))
	awaitCommand(t, d.Host, in("tiers-app")+"cat /settings.yaml /run/secrets/token", []string{"secondsesame"})

	for _, folder := range []string{"tiers", "visitor"} {
		d.removeProject(folder)
		assertLacks(t, assertSucceeded(t, d.addonCommand("prune", folder+".compose")), "keep", "Namespace")
		d.Run("rm", "-r", manifestPath(folder))
	}
	assertEqual(t, "the namespace stays", d.namespaceStays("commons"), true)
}

func testComposeRenamedFolder(t *testing.T, d deployer) {
	// No other project here may write to ./ledger, or it would wait for this one's orphan too.
	d.WriteManifest("former/compose.yaml", toolboxProject(`services:
  db:
    TOOLBOX
    volumes: [./ledger:/ledger]
`))
	d.awaitProject("former.compose", "former")
	d.Kubectl("exec", "-n", "former", "deployment/db", "--", "sh", "-c", "echo carried-over >/ledger/note")

	d.Run("mv", manifestPath("former"), manifestPath("latter"))
	const cure = "knarr kubectl delete deployments,jobs -n former -l compose.knarr.io/project=former"
	d.await("former.compose", k3sv1.StateOrphaned)
	d.await("latter.compose", k3sv1.StateWaiting, "still writes to ./ledger", "`name: former`", cure)
	assertEqual(t, "the new project has a namespace", d.namespaceStays("latter"), false)

	d.Run(strings.Fields(cure)...)
	d.awaitProject("latter.compose", "latter")
	awaitCommand(t, d.Host, "knarr kubectl exec -n latter deployment/db -- cat /ledger/note", []string{"carried-over"})

	d.removeProject("latter")
	for _, name := range []string{"former.compose", "latter.compose"} {
		assertSucceeded(t, d.addonCommand("prune", "--force", name))
		d.awaitNoAddon(name)
	}
}

func testComposeFaults(t *testing.T, d deployer) {
	const idle = "services:\n  idle:\n    image: unused\n    scale: 0\n"
	d.Kubectl("create", "namespace", "adopted")
	d.WriteManifest("adopted/compose.yaml", idle+"    build: .\n")
	failed := d.await("adopted.compose", k3sv1.StateFailed, "compose.yaml:5: services.idle.build: knarr builds no images")
	assertEqual(t, "the line", failed.Status.Error.Line, 5)
	d.WriteManifest("adopted/compose.override.yaml", "services: {idle: {build: !reset null}}")
	d.WriteManifest("visited/compose.yaml", idle)
	d.awaitProject("adopted.compose", "adopted")
	d.awaitProject("visited.compose", "visited")
	d.Kubectl("create", "configmap", "-n", "visited", "by-hand")

	d.Run("mv", manifestPath("adopted"), "/tmp/adopted")
	d.await("adopted.compose", k3sv1.StateOrphaned)
	assertLacks(t, assertSucceeded(t, d.addonCommand("prune", "adopted.compose")), "Namespace")
	d.awaitNoAddon("adopted.compose")
	d.removeProject("visited")
	assertSucceeded(t, d.addonCommand("prune", "visited.compose"), "deleting it loses ConfigMap visited/by-hand")
	for _, name := range []string{"adopted", "visited"} {
		assertEqual(t, fmt.Sprintf("the namespace %s stays", name), d.namespaceStays(name), true)
	}
	d.Kubectl("delete", "configmap", "-n", "visited", "by-hand")
	assertSucceeded(t, d.addonCommand("prune", "visited.compose"), "delete Namespace visited")
}
