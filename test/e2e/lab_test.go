//go:build e2e

package e2e

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"knarr/test/lab"
)

func TestLabHostsReachEachOtherUntilCut(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	a, b := l.Host("a", lab.NoKnarr(), lab.DualStack()), l.Host("b", lab.NoKnarr(), lab.DualStack())
	echoClient := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client, _, _ := net.SplitHostPort(r.RemoteAddr)
		_, _ = io.WriteString(w, client)
	})
	b.Serve(":80", echoClient)
	l.Gateway.Serve(":80", echoClient)
	reachAll := func() {
		for target, source := range map[string]string{
			b.IP: a.IP, b.IPv6: a.IPv6, lab.GatewayIP: a.IP, lab.GatewayIPv6: a.IPv6,
		} {
			lab.Eventually(t, "a to reach "+target, func() error {
				seen, err := a.Get("http://" + net.JoinHostPort(target, "80"))
				if err == nil && seen != source {
					err = fmt.Errorf("the client was %s, want %s", seen, source)
				}
				return err
			})
		}
	}
	reachAll()
	b.Cut()
	if r := a.TryRun("busybox", "ping", "-c1", "-W1", b.IP); r.Code != 1 {
		t.Errorf("ping over a cut cable: code %d\n%s", r.Code, r.Output())
	}
	b.Mend()
	reachAll()

	other := lab.New(t).Host("other", lab.NoKnarr())
	if _, err := other.Get("http://" + lab.GatewayIP); err == nil {
		t.Error("a host reached the gateway of another lab")
	}
}

func TestLabHostOptions(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	for i, test := range []struct {
		option       lab.HostOption
		script, want string
	}{
		{lab.Env("A=b c"), "echo $A $(hostname) $HOME", "b c host0 /root"},
		{lab.Env(), "ip route show default | cut -d' ' -f3", lab.GatewayIP},
		{lab.NoDefaultRoute(), "ip route | cut -d' ' -f1", "192.0.2.0/24"},
		{lab.LoopbackOnly(), "ip -o link show up | cut -d' ' -f2", "lo:"},
		{lab.IPv6Only(), "ip -4 route; ip -6 route show default | cut -d' ' -f3", lab.GatewayIPv6},
		{lab.ResolvConf("nameserver 127.0.0.53\n"), "cat /etc/resolv.conf", "nameserver 127.0.0.53"},
		{lab.Hide("ip"), "command -v ip || echo hidden", "hidden"},
	} {
		host := l.Host(fmt.Sprint("host", i), lab.NoKnarr(), test.option)
		if got := host.Run("sh", "-c", test.script); got != test.want {
			t.Errorf("%s: got %q, want %q", test.script, got, test.want)
		}
	}
}

func TestLabCommands(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("a", lab.NoKnarr())

	if got := host.Run("printf", "%s|", "a b", "$HOME", "*", ""); got != "a b|$HOME|*||" {
		t.Errorf("arguments arrived as %q", got)
	}
	r := host.RunCommand(lab.Command{Args: []string{"sh", "-c", "cat; echo $A >&2; exit 3"}, Stdin: "in",
		Env: []string{"A=b"}})
	if r.Stdout != "in" || r.Stderr != "b\n" || r.Code != 3 || r.Err == nil {
		t.Errorf("failing command: %+v", r)
	}
	if r := host.TryRun("no-such-program"); r.Code != 127 {
		t.Errorf("missing program: %+v", r)
	}
	if r := host.RunCommand(lab.Command{Args: []string{"sh", "-c", "sleep 600; true"},
		Timeout: 100 * time.Millisecond}); r.Code != -1 {
		t.Errorf("slow command: %+v", r)
	}

	parent := host.Start("sh", "-c", "sleep 601 & echo started $!; wait")
	orphan := "/proc/" + strings.TrimPrefix(parent.WaitForLog("started"), "started ")
	var child lab.ProcessInfo
	lab.Eventually(t, "the child to be listed", func() error {
		for _, child = range host.Processes() {
			if child.Parent == parent.PID && child.CommandLine() == "sleep 601" {
				return nil
			}
		}
		return fmt.Errorf("there are %v", host.Processes())
	})
	if code := parent.Stop(); code != 128+int(syscall.SIGTERM) {
		t.Errorf("stopped with code %d", code)
	}
	host.Signal(child.PID, syscall.SIGKILL)
	lab.Eventually(t, "init to reap the orphan", func() error {
		if _, err := host.Stat(orphan); err == nil || len(host.Processes()) > 0 {
			return fmt.Errorf("%s or one of %v is still there", orphan, host.Processes())
		}
		return nil
	})
}

func TestLabLeavesTheMachineAlone(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("a", lab.NoKnarr())

	name := "knarr-" + rand.Text()
	for _, dir := range []string{"/etc", "/run", "/var/lib", "/var/log", "/opt", "/usr/libexec", "/usr/local/bin",
		"/tmp", "/var/tmp", "/root", "/dev/shm"} {
		path := filepath.Join(dir, name)
		host.WriteFile(path, dir)
		if got := host.Run("cat", path); got != dir {
			t.Errorf("%s holds %q", path, got)
		}
		if os.Remove(path) == nil {
			t.Errorf("%s reached the machine", path)
		}
		host.Remove(path)
	}
	for _, path := range []string{"/", "/var", "/dev", "/sys/module", "/proc/sys/vm/swappiness"} {
		var stat unix.Statfs_t
		if err := host.Do(func() error { return unix.Statfs(path, &stat) }); err != nil || stat.Flags&unix.ST_RDONLY == 0 {
			t.Errorf("%s is not read-only (error: %v)", path, err)
		}
	}

	// Each is first shown to be a different file, so a broken lab harms nothing.
	for _, path := range []string{"/proc/sys/kernel/panic", "/proc/sys/net/ipv4/ip_default_ttl"} {
		outside, err := os.Stat(path)
		if inside, _ := host.Stat(path); err != nil || os.SameFile(outside, inside) {
			t.Fatalf("%s is the machine's (error: %v)", path, err)
		}
		before, _ := os.ReadFile(path)
		host.Run("sh", "-c", "echo 77 >"+path)
		after, _ := os.ReadFile(path)
		if got := host.ReadFile(path); got != "77\n" || string(before) != string(after) {
			t.Errorf("%s: the host has %q, and the machine went from %q to %q", path, got, before, after)
		}
	}

	capabilities, err := strconv.ParseUint(host.Run("sed", "-n", "s/^CapPrm:.//p", "/proc/self/status"), 16, 64)
	if err != nil || capabilities&(1<<unix.CAP_SYS_MODULE) != 0 {
		t.Errorf("the host may load modules: capabilities %x (error: %v)", capabilities, err)
	}
	if cgroups := host.Run("cat", "/proc/self/cgroup"); strings.Contains(cgroups, "..") ||
		strings.Contains(cgroups, "knarr-lab") {
		t.Errorf("a command is not inside the host's cgroups:\n%s", cgroups)
	}
}

// busyLab makes a lab with a process in a nested cgroup, as a pod would be, and
// lists the paths that must be gone afterwards.
func busyLab(t *testing.T) []string {
	l := lab.New(t)
	host := l.Host("a", lab.NoKnarr())
	p := host.Start("sh", "-ec", `cd /sys/fs/cgroup; [ ! -d pids ] || cd pids
		mkdir pod; echo $$ >pod/cgroup.procs; echo started; exec sleep 600`)
	p.WaitForLog("started")
	// A zombie has no namespaces, so it does not matter who reaps it, or when.
	return append(l.Traces(), fmt.Sprintf("/proc/%d/ns/net", p.PID))
}

func checkAllGone(paths []string) error {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			return fmt.Errorf("%s is still there", path)
		}
	}
	return nil
}

func TestLabIsRemovedAfterItsTest(t *testing.T) {
	t.Parallel()
	var traces []string
	t.Run("owner", func(t *testing.T) { traces = busyLab(t) })
	if err := checkAllGone(traces); err != nil {
		t.Error(err)
	}
}

func TestLabIsRemovedWhenItsOwnerIsKilled(t *testing.T) {
	t.Parallel()
	const asOwner = "KNARR_TEST_LAB_OWNER"
	if os.Getenv(asOwner) != "" {
		traces, _ := json.Marshal(busyLab(t))
		fmt.Println(string(traces))
		_, _ = io.Copy(io.Discard, os.Stdin) // until killed
		return
	}

	owner := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
	owner.Env = append(os.Environ(), asOwner+"=1")
	if _, err := owner.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	output, err := owner.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := owner.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(output).ReadBytes('\n')
	var traces []string
	if err := json.Unmarshal(line, &traces); err != nil || checkAllGone(traces) == nil {
		t.Fatalf("the owner made no lab: %s", line)
	}
	if err := owner.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = owner.Wait()
	lab.Eventually(t, "the lab to go", func() error { return checkAllGone(traces) })
}

func TestLabSweepsOnlyAbandonedLabs(t *testing.T) {
	t.Parallel()
	living := lab.New(t).Traces()
	abandoned, err := os.MkdirTemp("/var/tmp", "knarr-lab-")
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(abandoned, "cgroups.list"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	lab.New(t)
	// A parallel test's sweep may have been first, and not be done.
	lab.Eventually(t, "the sweep", func() error { return checkAllGone([]string{abandoned}) })
	for _, path := range living {
		if _, err := os.Stat(path); err != nil {
			t.Errorf("a living lab was swept: %v", err)
		}
	}
}

// doomedTest lets a lab fail without failing the real test.
type doomedTest struct {
	*testing.T
	failure  string
	cleanups []func()
}

func (d *doomedTest) Logf(string, ...any) {}
func (d *doomedTest) Failed() bool        { return d.failure != "" }
func (d *doomedTest) Cleanup(f func())    { d.cleanups = append(d.cleanups, f) }
func (d *doomedTest) Fatalf(format string, args ...any) {
	d.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

// labFailure runs a test body to its end and returns why it failed.
func labFailure(t *testing.T, body func(lab.T)) string {
	d := &doomedTest{T: t}
	done := make(chan struct{})
	go func() {
		defer close(done)
		body(d)
	}()
	<-done
	for _, cleanup := range slices.Backward(d.cleanups) {
		cleanup()
	}
	return d.failure
}

func TestLabExplainsFailures(t *testing.T) {
	logs := t.TempDir()
	t.Setenv("KNARR_TEST_LOGS", logs)
	t.Setenv("KNARR_TEST_BINARY", filepath.Join(logs, "missing"))
	if failure := labFailure(t, func(t lab.T) { lab.New(t).Host("a") }); !strings.Contains(failure, "make build") {
		t.Errorf("without a binary: %q", failure)
	}

	fake := filepath.Join(t.TempDir(), "knarr")
	script := "#!/bin/sh\nls /var/lib/rancher/agent/images; exit 4\n"
	if err := os.WriteFile(fake, []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KNARR_TEST_BINARY", fake)
	failure := labFailure(t, func(t lab.T) { lab.New(t).Host("a").StartServer().WaitReady() })
	if !strings.Contains(failure, "exited with code 4:\ntoolbox.tar") {
		t.Errorf("with a server that exits: %q", failure)
	}
	if kept, _ := filepath.Glob(logs + "/*" + t.Name() + "*/a/01-knarr.log"); len(kept) != 1 {
		t.Errorf("kept logs: %v", kept)
	}
}

// unpackToolbox makes a directory on the host ready for chroot.
func unpackToolbox(t *testing.T, host *lab.Host, root string) {
	host.WriteFile("/root/image.tar", lab.ImageArchive(t, "localhost/any:1"))
	// The layer is the largest blob.
	layer := host.ReadFile(host.Run("sh", "-ec", "tar xf image.tar; ls -S /root/blobs/sha256/* | head -1"))
	decoder, err := zstd.NewReader(strings.NewReader(layer))
	if err != nil {
		t.Fatal(err)
	}
	defer decoder.Close()
	files, err := io.ReadAll(decoder)
	if err != nil {
		t.Fatal(err)
	}
	host.WriteFile("/root/layer.tar", string(files))
	host.Run("sh", "-ec", `mkdir "$0"; cd "$0"; tar xf /root/layer.tar; cp /etc/resolv.conf etc
		mkdir proc dev; mount -t proc proc proc; mount --bind /dev dev`, root)
}

func TestLabToolbox(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	host := l.Host("box", lab.NoKnarr(), lab.DualStack())
	unpackToolbox(t, host, "/tmp/root")
	inBox := func(args ...string) []string { return append([]string{"chroot", "/tmp/root"}, args...) }

	// As process 1, like a container's command.
	server := host.Start(append([]string{"unshare", "--pid", "--fork"}, inBox("/bin/serve")...)...)
	for url, want := range map[string]string{
		"http://" + host.IP + ":8080/":                            "box\n",
		"http://" + host.IP + ":8080" + lab.ToolboxClientPath:     lab.GatewayIP + "\n",
		"http://[" + host.IPv6 + "]:8080" + lab.ToolboxClientPath: lab.GatewayIPv6 + "\n",
	} {
		lab.Eventually(t, url, func() error {
			got, err := l.Gateway.Get(url)
			if err == nil && got != want {
				t.Errorf("%s answered %q, want %q", url, got, want)
			}
			return err
		})
	}

	names := &dns.Server{
		PacketConn: l.Gateway.ListenPacket("udp", lab.GatewayIP+":53"),
		Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			reply := new(dns.Msg).SetReply(query)
			if q := query.Question[0]; q.Qtype == dns.TypeA {
				reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: q.Qclass},
					A: net.ParseIP(host.IP)}}
			}
			_ = w.WriteMsg(reply)
		}),
	}
	go func() { _ = names.ActivateAndServe() }()
	for script, want := range map[string]string{
		"wget -qO- http://web.test:8080":                     "box",
		"nslookup web.test":                                  host.IP,
		"ping -c1 web.test":                                  "1 packets received",
		`printf 'GET / HTTP/1.0\r\n\r\n' | nc web.test 8080`: "200 OK",
		"sleep 0.01; stat -c %a /tmp":                        "1777",
	} {
		if got := host.Run(inBox("sh", "-c", script)...); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q in it", script, got, want)
		}
	}

	for _, p := range host.Processes() {
		if p.Parent == server.PID {
			host.Signal(p.PID, syscall.SIGTERM)
		}
	}
	if code := server.Wait(); code != 0 {
		t.Errorf("the web server stopped with code %d", code)
	}
}
