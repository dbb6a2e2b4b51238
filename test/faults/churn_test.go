//go:build faults

package faults

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"knarr/test/lab"
	"knarr/test/ledger"
)

const churnTime = 30 * time.Minute

// application has one of each kind that leaves rules, mounts or directories on a node.
const application = `{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: web, namespace: %[1]s}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: %[1]s}, spec: {replicas: %[3]d, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {volumes: [{name: v, configMap: {name: web}}],
    containers: [{name: web, image: %[2]q, volumeMounts: [{name: v, mountPath: /settings}]}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: %[1]s}, spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 8080}]}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: web, namespace: %[1]s}, spec: {podSelector: {}, ingress: [{ports: [{port: 8080}]}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: store, namespace: %[1]s}, spec: {
  containers: [{name: store, image: %[2]q, ports: [{containerPort: 8080, hostPort: 9000}], volumeMounts: [{name: v, mountPath: /data}]}],
  volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}}}]}}
`

// firstHostPort makes a node's table for host ports, which a round makes only where its pod lands.
const firstHostPort = `{"spec": {"nodeName": %q, "terminationGracePeriodSeconds": 1,
  "containers": [{"name": "port", "image": %q, "ports": [{"containerPort": 8080, "hostPort": 9000}]}]}}`

// gauge is a shell command that prints a number, which may end at share times what it was plus slack.
type gauge struct {
	name, command string
	share         float64
	slack         int
}

func gauges() []gauge {
	const knarr = `$(pgrep -f '^knarr (server|agent|child)')`
	return []gauge{
		{"anonymous memory, MiB", `for p in ` + knarr + `; do cat /proc/$p/smaps_rollup; done | ` +
			`awk '/^Pss_Anon/ {sum += $2} END {print int(sum / 1024)}'`, 1.2, 5},
		{"goroutines", `for s in /run/knarr/private/pprof-*; ` +
			`do curl -s --unix-socket $s 'http://knarr/debug/pprof/goroutine?debug=1'; done | ` +
			`awk '/^goroutine profile/ {sum += $4} END {print sum}'`, 1.02, 20},
		{"descriptors", `for p in ` + knarr + `; do ls /proc/$p/fd; done | wc -l`, 1.02, 10},
		{"processes", `pgrep -c -f 'containerd-shim|^/pause'`, 1, 0},
		{"mounts", `wc -l </proc/self/mountinfo`, 1, 0},
		{"lines of rules", `nft list ruleset | wc -l`, 1, 0},
		{"links, routes and tunnel neighbours",
			`(ip -o link; ip route; ip neighbour show dev flannel.1; bridge fdb show dev flannel.1) | wc -l`, 1, 0},
		{"directories of pods and volumes",
			`ls /var/lib/kubelet/pods ` + lab.DataDir + `/storage 2>/dev/null | grep -c -- -`, 1, 0},
		{"database, MiB", `du -cm ` + lab.DataDir + `/server/db/state.db* 2>/dev/null | awk 'END {print $1}'`, 1.2, 4},
	}
}

type churn struct {
	*testing.T
	dice
	server, agent, guest *lab.Host
}

func TestChurnLeavesNothingBehind(t *testing.T) {
	network := lab.New(t)
	// Goroutines are counted through --enable-pprof, whose heap profile would itself grow by megabytes.
	unprofiled := lab.Env("GODEBUG=memprofilerate=0")
	c := churn{t, newDice(t), network.Host("server", unprofiled), network.Host("agent", unprofiled), network.Host("guest")}
	// Events and history are kept for an hour and ten minutes, which would only delay the verdict.
	c.server.StartServer("--enable-pprof", "--prune-manifests", "--etcd-disable-snapshots",
		"--kube-apiserver-arg=event-ttl=1m", "--kube-apiserver-arg=etcd-compaction-interval=30s").WaitReady()
	c.agent.Join(c.server, "--enable-pprof").WaitReady()
	c.server.Run("knarr", "addon", "wait")

	// Much is set up at its first use, and stays.
	for _, node := range []*lab.Host{c.server, c.agent} {
		c.server.Kubectl("run", "port", "--image="+lab.ToolboxImage, "--overrides", fmt.Sprintf(firstHostPort, node.Name, lab.ToolboxImage))
		c.server.Kubectl("wait", "pod/port", "--for=condition=Ready", "--timeout=2m")
		c.server.Kubectl("delete", "pod/port")
	}
	c.round(0)
	before := c.settled()
	writes, rounds := ledger.New(), 0
	for began := time.Now(); time.Since(began) < churnTime; {
		rounds++
		writes.Start(t, 1, c.server.Client()).AwaitMore(t)
		writes.Stop()
		c.round(rounds)
	}
	writes.Verify(t, c.server.Client())
	c.server.Kubectl("delete", "--raw", "/api/v1/namespaces/default/secrets")

	var after map[string]int
	defer func() {
		for _, name := range slices.Sorted(maps.Keys(before)) {
			t.Logf("%s: %d before and %d after %d rounds", name, before[name], after[name], rounds)
		}
	}()
	t.Setenv("KNARR_TEST_PATIENCE", "6m")
	lab.Eventually(t, "all to be back near where it began", func() (err error) {
		after = c.settled()
		for _, node := range []string{c.server.Name, c.agent.Name} {
			for _, g := range gauges() {
				if name := node + ": " + g.name; after[name] > int(g.share*float64(before[name]))+g.slack {
					err = errors.Join(err, errors.New(name+" is too high"))
				}
			}
		}
		return err
	})
}

// round has a node join, runs an application on the others, and takes both away again.
func (c churn) round(number int) {
	name := fmt.Sprint("churn-", number)
	joining := c.guest.Join(c.server, "--node-name="+name, "--node-taint=guest=yes:NoSchedule")
	c.server.WriteManifest(name+".yaml", fmt.Sprintf(application, name, lab.ToolboxImage, 2+c.IntN(5)))
	joining.WaitReady()
	lab.AwaitOutput(c, c.server, "knarr kubectl exec -n "+name+" store -- timeout 3 wget -qO- web:8080", "web-")
	joining.Stop()
	c.server.Kubectl("delete", "node", name)
	c.server.Remove(lab.ManifestsDir + "/" + name + ".yaml")
	lab.AwaitOutput(c, c.server, "knarr kubectl delete namespace "+name+" --wait=false", "not found")
}

// settled gives the lowest readings of a minute and a half, which is the kubelet's time to clean up.
// Readings are spaced out, since listing goroutines without pause keeps a process busy and its heap large.
func (c churn) settled() map[string]int {
	lowest := c.read()
	for range 9 {
		time.Sleep(10 * time.Second)
		for name, value := range c.read() {
			lowest[name] = min(lowest[name], value)
		}
	}
	return lowest
}

func (c churn) read() map[string]int {
	readings := map[string]int{}
	for _, node := range []*lab.Host{c.server, c.agent} {
		for _, g := range gauges() {
			value, err := strconv.Atoi(node.Run("sh", "-c", g.command+"; true"))
			must(c.T, err)
			readings[node.Name+": "+g.name] = value
		}
	}
	return readings
}
