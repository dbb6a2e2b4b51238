//go:build bench

package bench

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/pki"
	"knarr/internal/release/payload"
	"knarr/test/lab"
)

// The stock daemons have their default settings, but for those without which
// they would not run on a lab host, and kubeadm's for authentication and RBAC.
const (
	stockAPIServer = `kube-apiserver --etcd-servers=http://127.0.0.1:2379 --service-cluster-ip-range=10.43.0.0/16
		--allow-privileged --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction
		--client-ca-file=/etc/stock/ca.crt
		--tls-cert-file=/etc/stock/serving.crt --tls-private-key-file=/etc/stock/serving.key
		--service-account-issuer=https://kubernetes.default.svc --service-account-key-file=/etc/stock/accounts.key
		--service-account-signing-key-file=/etc/stock/accounts.key`
	stockManager = `kube-controller-manager --kubeconfig=/etc/stock/manager.conf --use-service-account-credentials
		--service-account-private-key-file=/etc/stock/accounts.key --root-ca-file=/etc/stock/ca.crt
		--cluster-signing-cert-file=/etc/stock/ca.crt --cluster-signing-key-file=/etc/stock/ca.key`
	stockScheduler = `kube-scheduler --kubeconfig=/etc/stock/scheduler.conf`
	stockKubelet   = `kubelet --kubeconfig=/etc/stock/kubelet.conf --config=/etc/stock/kubelet.yaml --config-dir=` +
		lab.DataDir + `/agent/etc/kubelet.conf.d --node-ip=`
	stockProxy = `kube-proxy --kubeconfig=/etc/stock/proxy.conf --proxy-mode=nftables --conntrack-max-per-core=0`

	stockKubeletConfig = `{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
		"failCgroupV1": false, "failSwapOn": false, "authentication": {"x509": {"clientCAFile": "/etc/stock/ca.crt"}}}`
	stockContainerdConfig = `version = 4
[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "localhost/knarr/pause:builtin"
[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
cni.bin_dirs = ["/usr/local/bin"]
containerd.runtimes.runc = {runtime_type = "io.containerd.runc.v2", options.BinaryName = "/opt/runc"}
`
	stockNetwork = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
		{"type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.42.0.0/24"}},
		{"type": "portmap", "capabilities": {"portMappings": true}}]}`
)

// stock is upstream's daemons as separate programs, each started as soon as it can work.
func stock() system {
	return system{
		name:          "stock",
		options:       func(t testing.TB) []lab.HostOption { return onlyPrograms(t, "stock/*") },
		prepareServer: prepareStockServer,
		prepareAgent: func(t testing.TB, server, agent *lab.Host) func() {
			prepareStockNode(t, server, agent)
			return func() {
				startStockRuntime(t, agent)
				startStockNode(t, server, agent)
			}
		},
	}
}

func prepareStockServer(t testing.TB, server *lab.Host) func() {
	must(t, server.Do(func() error {
		if err := os.MkdirAll("/etc/stock", 0o700); err != nil {
			return err
		}
		if _, err := pki.CreateKey("/etc/stock/accounts.key"); err != nil {
			return err
		}
		key, err := pki.CreateKey("/etc/stock/ca.key")
		if err != nil {
			return err
		}
		return pki.CreateCA("/etc/stock/ca.crt", "stock", key)
	}))
	issue(t, server, "serving", pki.Identity{Name: "kube-apiserver", Hosts: []string{server.IP}})
	issue(t, server, "manager", pki.Identity{Name: "system:kube-controller-manager"})
	issue(t, server, "scheduler", pki.Identity{Name: "system:kube-scheduler"})
	admin := pki.Identity{Name: "admin", Groups: []string{"system:masters"}}
	server.WriteFile(lab.KubeconfigPath, issue(t, server, "admin", admin))
	prepareStockNode(t, server, server)
	client := server.Client()
	return func() {
		server.Start("etcd", "--data-dir=/var/lib/etcd")
		await(t, "etcd", func() error {
			_, err := server.Get("http://127.0.0.1:2379/version")
			return err
		})
		server.Start(append(strings.Fields(stockAPIServer), "--advertise-address="+server.IP)...)
		startStockRuntime(t, server)
		await(t, "the API", func() error { return kubeclient.Ready(t.Context(), client) })
		server.Start(strings.Fields(stockManager)...)
		server.Start(strings.Fields(stockScheduler)...)
		startStockNode(t, server, server)
	}
}

// issue writes a certificate and a kubeconfig on the server, and returns the latter.
func issue(t testing.TB, server *lab.Host, name string, id pki.Identity) string {
	base := filepath.Join("/etc/stock", name)
	must(t, server.Do(func() error {
		ca, err := pki.LoadCA("/etc/stock/ca.crt", "/etc/stock/ca.key")
		if err == nil {
			err = ca.Ensure(id, pki.PairAt(base))
		}
		if err != nil {
			return err
		}
		config := pki.Kubeconfig{Server: server.ServerURL(), CAFile: "/etc/stock/ca.crt", Client: pki.PairAt(base)}
		portable, err := config.Portable()
		if err != nil {
			return err
		}
		return clientcmd.WriteToFile(*portable, base+".conf")
	}))
	return server.ReadFile(base + ".conf")
}

func prepareStockNode(t testing.TB, server, node *lab.Host) {
	images, err := payload.Images()
	must(t, err)
	archive, err := images[0].Open()
	must(t, err)
	defer archive.Close()
	pause, err := io.ReadAll(archive)
	must(t, err)
	node.PrepareNode(lab.DataDir)
	// runc runs itself again through an overlay of its directory, which does not show a mounted file.
	node.Run("cp", "/usr/local/bin/runc", "/opt/runc")
	kubelet := pki.Identity{Name: "system:node:" + node.Name, Groups: []string{"system:nodes"}}
	for path, content := range map[string]string{
		"/etc/stock/ca.crt":            server.ReadFile("/etc/stock/ca.crt"),
		"/etc/stock/kubelet.conf":      issue(t, server, node.Name, kubelet),
		"/etc/stock/proxy.conf":        issue(t, server, "kube-proxy", pki.Identity{Name: "system:kube-proxy"}),
		"/etc/stock/kubelet.yaml":      stockKubeletConfig,
		"/etc/containerd/config.toml":  stockContainerdConfig,
		"/etc/cni/net.d/pods.conflist": stockNetwork,
		lab.ImagesDir + "/pause.tar":   string(pause),
	} {
		node.WriteFile(path, content)
	}
}

func startStockRuntime(t testing.TB, node *lab.Host) {
	node.Start("containerd")
	await(t, "containerd", func() error {
		_, err := node.Stat("/run/containerd/containerd.sock")
		return err
	})
	for _, image := range []string{"pause", "toolbox"} {
		node.Run("ctr", "--namespace=k8s.io", "images", "import", fmt.Sprintf("%s/%s.tar", lab.ImagesDir, image))
	}
}

func startStockNode(t testing.TB, server, node *lab.Host) {
	node.Start(strings.Fields(stockKubelet + node.IP)...)
	nodes := server.Client().CoreV1().Nodes()
	await(t, "the Node", func() error {
		_, err := nodes.Get(t.Context(), node.Name, metav1.GetOptions{})
		return err
	})
	node.Start(strings.Fields(stockProxy)...)
}
