//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/admin/flowview"
	flowapi "knarr/internal/protocol/flow"
	"knarr/test/flowcheck"
	"knarr/test/lab"
)

const (
	flowSysctls = "cd /proc/sys/net/netfilter; echo $(cat nf_conntrack_acct nf_conntrack_timestamp)"
	// shopPageBytes is the size of the example's page.
	shopPageBytes = 100_000
)

func flowArguments(collector *lab.Host) []string {
	return []string{
		"--flow-collector=" + collector.IP + ":" + flowcheck.Port + ":udp",
		"--flow-poll-interval=1s", "--flow-idle-timeout=1s",
	}
}

// shop is the example, with its web server on the agent and its clients on the server.
type shop struct {
	server, outsider   *lab.Host
	customer, stranger *lab.Network
	service, web       string
	collector          flowcheck.Collector
}

func testFlows(t *testing.T, c *featured) {
	s := openShop(t, c.Server.For(t), c.outsider.For(t))
	// The collector starts late, so the nodes have had to wait for it.
	lab.AwaitOutput(t, s.server, "knarr flows -n shop", "node server: the collector "+s.outsider.IP, "refused")
	s.collector = flowcheck.StartCollector(t, s.outsider)

	var checks []func()
	for _, begin := range []func(*testing.T, *shop) func(){
		downloadFlow, idleFlow, refusedFlow, deniedFlow, pingFlow, nodePortFlow,
	} {
		checks = append(checks, begin(t, s))
	}
	for _, check := range checks {
		check()
	}
	lab.AwaitOutput(t, s.server, "knarr flows -n shop --by pod | tr -s ' '", "SOURCE DESTINATION SERVICE",
		"shop/customer shop/web:8080 shop/web TCP", "shop/stranger shop/web:8080 shop/web TCP")
	assertLacks(t, s.server.Run("knarr", "flows", "--service", "shop/web", "--verdict", "denied"), "allowed")
	assertRefused(t, s.server.TryRun("knarr", "flows", "--node", "other"), `there is no node "other"`)
	assertOnlyReadersSeeFlows(t, s)
	assertEqual(t, "the sysctls", c.Agent.For(t).Run("sh", "-c", flowSysctls), "1 1")
}

func openShop(t *testing.T, server, outsider *lab.Host) *shop {
	example, err := os.ReadFile(examplesSource + "/flows/shop.yaml")
	if err != nil {
		t.Fatal(err)
	}
	manifest := strings.ReplaceAll(string(example), helloImage, lab.ToolboxImage)
	for _, node := range []string{"agent", "server", "server"} {
		manifest = strings.Replace(manifest, "spec:\n  termination", "spec:\n  nodeName: "+node+"\n  termination", 1)
	}
	server.WriteFile("/tmp/shop.yaml", manifest)
	server.Kubectl("apply", "-f", "/tmp/shop.yaml")
	t.Cleanup(func() { server.TryKubectl("delete", "pod,networkpolicy", "-n", "shop", "--all", "--wait=false") })
	pod := func(name string) *lab.Pod {
		found := &lab.Pod{}
		lab.Eventually(t, "the address of "+name, func() (err error) {
			found.Pod, err = server.Client().CoreV1().Pods("shop").Get(t.Context(), name, metav1.GetOptions{})
			if err == nil && found.IP() == "" {
				err = fmt.Errorf("it is %s", found.Status.Phase)
			}
			return err
		})
		return found
	}
	s := &shop{
		server: server, outsider: outsider, web: pod("web").IP(),
		customer: server.NetworkOf(pod("customer")), stranger: server.NetworkOf(pod("stranger")),
		service: server.Kubectl("get", "service", "-n", "shop", "web", "-o", "jsonpath={.spec.clusterIP}:80"),
	}
	lab.Eventually(t, "the shop to answer", func() error {
		_, err := s.customer.Get("http://" + s.service)
		return err
	})
	return s
}

func dialShop(t *testing.T, s *shop) net.Conn {
	conn, err := s.customer.Dial(t.Context(), "tcp", s.service)
	if err == nil {
		// Its packets would change the counts while they are compared.
		err = conn.(*net.TCPConn).SetKeepAlive(false)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// failToDial returns the source of a connection that does not come about.
func failToDial(t *testing.T, from *lab.Network, port int, address string) (source netip.AddrPort) {
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	err := from.Do(func() error {
		probe, err := net.Dial("udp", address)
		if err != nil {
			return err
		}
		defer probe.Close()
		source = netip.AddrPortFrom(flowcheck.SourceOf(probe).Addr(), uint16(port))
		dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(source)}
		if conn, err := dialer.DialContext(ctx, "tcp", address); err == nil {
			conn.Close()
			return fmt.Errorf("%s has answered", address)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func describeRow(r flowview.Row) string {
	return fmt.Sprintf("%s > %s:%d, Service %s, %s, seen by %s",
		r.Source.Pod, r.Destination.Pod, r.Destination.Port, r.Service, r.Verdict, r.SeenBy)
}

// downloadFlow crosses two nodes, and must count once.
func downloadFlow(t *testing.T, s *shop) func() {
	conn := dialShop(t, s)
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	if size, err := io.Copy(io.Discard, conn); err != nil || size < shopPageBytes {
		t.Fatalf("got %d bytes: %v", size, err)
	}
	conn.Close()
	return func() {
		source := flowcheck.SourceOf(conn)
		row := flowcheck.AwaitRow(t, s.server, source, func(r flowview.Row) bool { return r.State == flowapi.Closed })
		assertEqual(t, "the download", describeRow(row),
			"shop/customer > shop/web:8080, Service shop/web, allowed, seen by [server agent]")
		if row.Received.Bytes < shopPageBytes || row.Received.Bytes >= 2*shopPageBytes || row.Via.String() != s.service {
			t.Errorf("the download is %+v", row)
		}
		s.collector.AwaitTotals(source, row.Traffic)
	}
}

// idleFlow is exported while it is open, a minute before the active timeout.
func idleFlow(t *testing.T, s *shop) func() {
	source := flowcheck.SourceOf(dialShop(t, s))
	return func() {
		row := flowcheck.AwaitRow(t, s.server, source, func(r flowview.Row) bool { return r.State == flowapi.Open })
		s.collector.AwaitTotals(source, row.Traffic)
	}
}

// refusedFlow leaves the kernel's table with its answer, so no poll can see it.
func refusedFlow(t *testing.T, s *shop) func() {
	source := failToDial(t, s.customer, 20001, s.web+":9")
	return func() {
		row := flowcheck.AwaitRow(t, s.server, source, func(r flowview.Row) bool { return r.State == flowapi.Closed })
		assertEqual(t, "the refused connection", describeRow(row),
			"shop/customer > shop/web:9, Service , allowed, seen by [server agent]")
		s.collector.AwaitTotals(source, row.Traffic)
	}
}

func deniedFlow(t *testing.T, s *shop) func() {
	watch := s.server.Start("knarr", "flows", "--watch", "--port", "20002")
	watch.WaitForLog("VERDICT")
	source := failToDial(t, s.stranger, 20002, s.service)
	return func() {
		row := flowcheck.AwaitRow(t, s.server, source, func(r flowview.Row) bool { return r.Verdict == flowapi.Denied })
		assertEqual(t, "the denied connection", describeRow(row),
			"shop/stranger > shop/web:8080, Service shop/web, denied, seen by [server agent]")
		watch.WaitForLog("denied (ingress: shop/only-customers)")
		watch.Stop()
		// One record says that the server passed the packet on, and one that the agent dropped it.
		s.collector.AwaitTotals(source, flowapi.Traffic{Sent: row.Sent.Plus(row.Sent)})
	}
}

func pingFlow(t *testing.T, s *shop) func() {
	s.server.Kubectl("exec", "-n", "shop", "customer", "--", "ping", "-c1", s.web)
	return func() {
		lab.Eventually(t, "one row for the ping", func() error {
			rows, err := flowcheck.Rows(s.server, "-n", "shop", "--protocol=icmp")
			if err != nil || len(rows) != 1 {
				return errors.Join(err, fmt.Errorf("the rows are %v", rows))
			}
			return missing(describeRow(rows[0]), "shop/customer > shop/web:0, Service , allowed, seen by [server agent]")
		})
	}
}

// nodePortFlow is masqueraded on its way, and must still show its real client.
func nodePortFlow(t *testing.T, s *shop) func() {
	s.server.Kubectl("expose", "pod", "web", "-n", "shop", "--name=door", "--type=NodePort", "--port=8080")
	port := s.server.Kubectl("get", "service", "-n", "shop", "door", "-o", "jsonpath={.spec.ports[0].nodePort}")
	return func() {
		lab.Eventually(t, "the outsider's denial", func() error {
			s.outsider.TryRun("timeout", "0.3", "busybox", "wget", "-qO-", "http://"+s.server.IP+":"+port)
			rows, err := flowcheck.Rows(s.server, "--service=door", "--ip", s.outsider.IP, "--verdict=denied")
			if err != nil || len(rows) == 0 {
				return errors.Join(err, errors.New("it has no row"))
			}
			return missing(describeRow(rows[0]), " > shop/web:8080, Service shop/door, denied, seen by [server agent]")
		})
	}
}

// assertOnlyReadersSeeFlows asks from another machine, which has only a kubeconfig.
func assertOnlyReadersSeeFlows(t *testing.T, s *shop) {
	s.outsider.WriteFile("/tmp/flows-ca.crt", s.server.ReadFile(tlsDir+"/server-ca.crt"))
	s.outsider.WriteFile("/tmp/flows.kubeconfig", fmt.Sprintf(`
clusters: [{name: c, cluster: {server: %q, certificate-authority: /tmp/flows-ca.crt}}]
users: [{name: u, user: {token: %q}}]
contexts: [{name: c, context: {cluster: c, user: u}}]
current-context: c
`, s.server.ServerURL(), s.server.Kubectl("create", "token", "-n", "shop", "shop")))
	const command = "knarr flows --kubeconfig /tmp/flows.kubeconfig --node agent --pod 'shop/w*'"
	assertRefused(t, s.outsider.TryRun("sh", "-c", command), "forbidden", "knarr:flows-reader")
	s.server.Kubectl("create", "clusterrolebinding", "shop-flows", "--clusterrole=knarr:flows-reader",
		"--serviceaccount=shop:shop")
	lab.AwaitOutput(t, s.outsider, command, "shop/customer", "shop/web:8080")
}

func testFlowsOff(t *testing.T, c *featured) {
	server := c.Server.For(t)
	assertRefused(t, server.TryRun("knarr", "flows"), "start its servers with --flows")
	for _, host := range []*lab.Host{server, c.Agent.For(t)} {
		awaitCommand(t, host, flowSysctls+"; ls -R /run/knarr", []string{"0 0\n"}, "flows")
	}
}
