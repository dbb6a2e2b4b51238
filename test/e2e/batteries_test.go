//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/test/lab"
)

// batteries is two dual-stack nodes with no registry, and a third host.
type batteries struct {
	lab                     *lab.Lab
	server, agent, outsider *lab.Host
}

const externalIP = "198.51.100.7"

// databaseManifest serves, as nobody, a note that it writes at its first start.
const databaseManifest = `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      nodeSelector: {kubernetes.io/hostname: agent}
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 65534, runAsGroup: 65534}
      containers:
        - name: db
          image: ` + lab.ToolboxImage + `
          command: [sh, -c, 'test -e /data/note || echo "note $(cat /proc/sys/kernel/random/uuid)" >/data/note; exec httpd -f -p 8080 -h /data']
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {type: LoadBalancer, selector: {app: db}, ports: [{port: 5432, targetPort: 8080}]}}
`

const busyManifest = `apiVersion: apps/v1
kind: Deployment
metadata: {name: busy}
spec:
  selector: {matchLabels: {app: busy}}
  template:
    metadata: {labels: {app: busy}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: busy
          image: ` + lab.ToolboxImage + `
          command: [sh, -c, 'while :; do usleep 20000; done']
          resources: {requests: {cpu: 1m}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: busy}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: busy}
  maxReplicas: 2
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
`

func TestBatteries(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	server, agent := network.Host("server", lab.DualStack()), network.Host("agent", lab.DualStack())
	outsider := network.Host("outsider", lab.DualStack(), lab.NoKnarr())
	agent.WriteFile("/etc/ssh/sshd_config", "#Port 22\nPort 2222\n")
	server.WriteManifest("db.yaml", databaseManifest)
	server.WriteManifest("busy.yaml", busyManifest)
	arguments := append(dualStackRanges(),
		"--kube-controller-manager-arg=horizontal-pod-autoscaler-initial-readiness-delay=0s",
		"--kube-controller-manager-arg=horizontal-pod-autoscaler-cpu-initialization-period=0s")
	serverProcess := server.StartServer(arguments...).WaitReady()
	agentProcess := agent.Join(server).WaitReady()
	cluster := func(t *testing.T) batteries { return batteries{network, server.For(t), agent.For(t), outsider.For(t)} }

	note := awaitAnswer(t, outsider, server.IP, "5432", "/note", "note ")
	runTogether(t, cluster, []subtest[batteries]{
		{"volumes are deleted or retained", testReclaiming},
		{"deletion stays in the storage root", testDeletionIsConfined},
		{"claims that cannot be served say why", testRefusedClaims},
		{"a node cannot make volumes", testNodeCannotMakeVolumes},
		{"TCP and UDP in both families", testBalancedPaths},
		{"Local keeps the client's address", testLocalPolicy},
		{"Local keeps the address while the pod drains", testDraining},
		{"the finalizer of k3s", testCleanupFinalizer},
		{"source ranges", testSourceRanges},
		{"held ports", testHeldPorts},
	}...)
	runAll(t, cluster, []subtest[batteries]{
		{"kubectl top and the autoscaler", testMetrics},
		{"an APIService becomes local", testAPIServiceBecomesLocal},
		{"enablelb and lbpool", testPools},
	}...)

	t.Run("data outlives every process of its node", func(t *testing.T) {
		agentProcess.Stop()
		agent.For(t).Run("knarr", "killall")
		agentProcess = agent.Join(server, "--node-external-ip", externalIP).WaitReady()
		awaitKubectl(t, server, "get pod db-0 -o jsonpath={.status.containerStatuses[0].restartCount}", "1")
		awaitAnswer(t, outsider, server.IP, "5432", "/note", note)
	})
	t.Run("an external address behind NAT", func(t *testing.T) {
		awaitKubectl(t, server, "get service db -o jsonpath={.status.loadBalancer.ingress[0].ip}", externalIP)
		router := network.Host("router", lab.NoKnarr()).For(t)
		router.WriteFile("/proc/sys/net/ipv4/ip_forward", "1")
		router.Run("nft", "table ip nat { chain in { type nat hook prerouting priority dstnat; "+
			"ip daddr "+externalIP+" dnat to "+agent.IP+
			"; }; chain out { type nat hook postrouting priority srcnat; masquerade; }; }")
		outsider.For(t).Run("ip", "route", "add", externalIP, "via", router.IP)
		awaitAnswer(t, outsider, externalIP, "5432", "/note", note)
	})
	t.Run("each can be disabled", func(t *testing.T) {
		serverProcess.Stop()
		server := server.For(t)
		server.StartServer(append(arguments, "--disable=servicelb,local-storage,metrics-server,runtimes")...).WaitReady()
		awaitCommand(t, server, "knarr kubectl get -A service,deployment,storageclass,runtimeclass,apiservice",
			[]string{"<pending>"}, "k8s.io/local-path", "metrics.k8s.io", "nvidia")
		assertRefused(t, server.TryKubectl("top", "nodes"), "Metrics API not available")
		awaitNoAnswer(t, outsider, server.IP, "5432")
		assertEqual(t, "the note", agent.For(t).Run("sh", "-c", "cat "+storageRoot+"/*_default_data-db-0/note"), note)
	})
}

func awaitAnswer(t *testing.T, from *lab.Host, address, port, path, wanted string) (answer string) {
	t.Helper()
	url := "http://" + net.JoinHostPort(address, port) + path
	lab.Eventually(t, url+" to answer "+from.Name, func() (err error) {
		if answer, err = from.Get(url); err != nil {
			return err
		}
		return missing(answer, wanted)
	})
	return strings.TrimSpace(answer)
}

func awaitNoAnswer(t *testing.T, from *lab.Host, address, port string) {
	t.Helper()
	lab.Eventually(t, "port "+port+" to be shut to "+from.Name, func() error {
		// These are curl's codes for a refusal and a timeout.
		if result := from.TryRun("curl", "-m", "2", "http://"+net.JoinHostPort(address, port)); result.Code != 7 &&
			result.Code != 28 {
			return fmt.Errorf("curl exited with %d: %s", result.Code, result.Output())
		}
		return nil
	})
}

func (b batteries) apply(t *testing.T, manifest string) {
	t.Helper()
	assertSucceeded(t, b.server.RunCommand(lab.Command{Args: []string{"knarr", "kubectl", "apply", "-f", "-"},
		Stdin: manifest}))
}

// awaitEvent waits for one event about an object to hold all that is wanted.
func (b batteries) awaitEvent(t *testing.T, name string, wanted ...string) {
	t.Helper()
	client := b.server.Client()
	lab.Eventually(t, "an event about "+name, func() error {
		events, err := client.CoreV1().Events("").List(t.Context(),
			metav1.ListOptions{FieldSelector: "involvedObject.name=" + name})
		if err != nil {
			return err
		}
		var seen []string
		for _, event := range events.Items {
			if seen = append(seen, event.Reason+": "+event.Message); missing(seen[len(seen)-1], wanted...) == nil {
				return nil
			}
		}
		return fmt.Errorf("none has %q: %q", wanted, seen)
	})
}
