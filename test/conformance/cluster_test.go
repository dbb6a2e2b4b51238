//go:build conformance

package conformance

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	upstream "k8s.io/kubernetes/test/utils/image"

	"knarr/test/lab"
)

// cluster is a server and an agent with no flags, and a third host that runs the suite.
type cluster struct {
	t      *testing.T
	tester *lab.Host
	runs   atomic.Int64
}

func startCluster(t *testing.T) *cluster {
	network := lab.New(t)
	network.Gateway.Serve(":80", newRegistry(t, buildImages(t)))
	serveEmptyDNS(network.Gateway)
	server, agent := network.Host("server"), network.Host("agent")
	origin, _, _ := strings.Cut(upstream.GetPauseImageName(), "/")
	for _, node := range []*lab.Host{server, agent} {
		node.WriteFile("/etc/rancher/knarr/registries.yaml",
			fmt.Sprintf("mirrors: {%s: {endpoint: [http://%s]}}\n", origin, lab.GatewayIP))
	}
	server.StartServer().WaitReady()
	agent.Join(server).WaitReady()
	server.Run("knarr", "addon", "wait")

	tester := network.Host("tester", lab.Programs(built(t, "bin/e2e.test")))
	tester.WriteFile("/root/kubeconfig", strings.ReplaceAll(server.ReadFile(lab.KubeconfigPath), "127.0.0.1", server.IP))
	tester.Run("ln", "-s", "knarr", "/usr/local/bin/kubectl")
	return &cluster{t: t, tester: tester}
}

// list returns the specs that match a pattern, without running them.
func (c *cluster) list(pattern string) []spec {
	specs, err := c.invoke("--ginkgo.dry-run", "--ginkgo.focus="+pattern)
	must(c.t, err)
	return specs
}

// run runs specs one after the other, in one process.
func (c *cluster) run(specs []spec) ([]spec, error) {
	var flags []string
	for _, s := range specs {
		flags = append(flags, "--ginkgo.focus="+regexp.QuoteMeta(s.Name)+"$")
	}
	return c.invoke(flags...)
}

func (c *cluster) invoke(flags ...string) ([]spec, error) {
	path := fmt.Sprintf("/tmp/report-%d.json", c.runs.Add(1))
	defer c.tester.TryRun("rm", path)
	result := c.tester.RunCommand(lab.Command{Timeout: time.Hour, Args: slices.Concat([]string{
		"e2e.test", "--provider=skeleton", "--kubeconfig=/root/kubeconfig", "--ginkgo.no-color",
		"--ginkgo.silence-skips", "--ginkgo.json-report=" + path,
	}, flags)})
	text, err := c.tester.TryReadFile(path)
	var reports []ginkgoReport
	if err != nil || json.Unmarshal([]byte(text), &reports) != nil || len(reports) != 1 {
		return nil, fmt.Errorf("the suite wrote no report:\n%s", result.Output())
	}
	return reports[0].chosen()
}
