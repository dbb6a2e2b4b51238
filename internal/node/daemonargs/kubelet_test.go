package daemonargs

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	logsapi "k8s.io/component-base/logs/api/v1"

	"knarr/internal/base/args"
	"knarr/internal/host"
	"knarr/pkg/daemons/config"
)

func testNode(dataDir string) *config.Node {
	node := &config.Node{DataDir: dataDir, AgentConfig: config.Agent{
		NodeName:      "n1",
		NodeIPs:       []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")},
		ClusterCIDRs:  []netip.Prefix{netip.MustParsePrefix("10.42.0.0/16"), netip.MustParsePrefix("fd42::/56")},
		ClusterDNSs:   []netip.Addr{netip.MustParseAddr("10.43.0.10")},
		ClusterDomain: "cluster.local",
		ResolvConf:    "/etc/resolv.conf",
	}}
	node.SetDefaults()
	return node
}

// changed applies words to a sorted list of arguments. "-NAME" removes that flag, and any other word is added.
func changed(base, words string) []string {
	list := strings.Fields(base)
	for word := range strings.FieldsSeq(words) {
		if strings.HasPrefix(word, "--") {
			list = append(list, word)
		} else {
			list = slices.DeleteFunc(list, func(old string) bool { return strings.HasPrefix(old, "-"+word+"=") })
		}
	}
	slices.SortStableFunc(list, func(a, b string) int { return strings.Compare(args.Name(a), args.Name(b)) })
	return list
}

func TestKubeletArguments(t *testing.T) {
	const usual = `--cert-dir=/var/lib/kubelet/pki --cloud-provider=external
		--config=/d/agent/etc/kubelet.conf.d/00-knarr-defaults.conf --config-dir=/d/agent/etc/kubelet-generated.d
		--hostname-override=n1 --kubeconfig=/d/agent/kubelet.kubeconfig --node-ip=192.0.2.1,2001:db8::1
		--root-dir=/var/lib/kubelet`
	for _, c := range []struct {
		name   string
		change func(*config.Agent)
		traits host.Traits
		want   string
	}{
		{name: "defaults", change: func(*config.Agent) {}},
		{name: "no cloud controller", change: func(a *config.Agent) { a.DisableCCM = true }, want: "-cloud-provider"},
		{
			name:   "paths",
			change: func(a *config.Agent) { a.RootDir, a.KubeConfigKubelet = "/k", "/kc" },
			want:   "-root-dir -cert-dir -kubeconfig --root-dir=/k --cert-dir=/k/pki --kubeconfig=/kc",
		},
		{
			name:   "credential providers",
			change: func(a *config.Agent) { a.ImageCredProvBinDir, a.ImageCredProvConfig = "/bin", "/conf" },
			traits: host.Traits{CredentialProviders: true},
			want:   "--image-credential-provider-bin-dir=/bin --image-credential-provider-config=/conf",
		},
		{
			name: "labels stay beside the user's",
			change: func(a *config.Agent) {
				a.NodeLabels, a.ExtraKubeletArgs = []string{"a=1", "b=2"}, []string{"node-labels=c=3"}
			},
			want: "--node-labels=c=3 --node-labels=a=1,b=2",
		},
		{
			name:   "taints",
			change: func(a *config.Agent) { a.NodeTaints = []string{"a:NoSchedule", "b=c:NoExecute"} },
			want:   "--register-with-taints=a:NoSchedule,b=c:NoExecute",
		},
		{
			name:   "the user's arguments win",
			change: func(a *config.Agent) { a.ExtraKubeletArgs = []string{"max-pods=20", "--node_ip=192.0.2.9"} },
			want:   "--max-pods=20 -node-ip --node-ip=192.0.2.9",
		},
		{
			name:   "the user's files become drop-ins",
			change: func(a *config.Agent) { a.ExtraKubeletArgs = []string{"config=/mine", "config-dir=/mine.d"} },
		},
	} {
		node := testNode("/d")
		c.change(&node.AgentConfig)
		if got, want := Kubelet(node, c.traits), changed(usual, c.want); !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", c.name, got, want)
		}
	}
}

const usualKubeletConfig = `# knarr rewrites this file at each start. Put changes in another .conf file here.
apiVersion: kubelet.config.k8s.io/v1beta1
authentication:
  anonymous:
    enabled: false
  webhook:
    enabled: true
  x509:
    clientCAFile: /d/agent/client-ca.crt
authorization:
  mode: Webhook
cgroupDriver: cgroupfs
clusterDNS:
- 10.43.0.10
clusterDomain: cluster.local
containerRuntimeEndpoint: unix:///run/k3s/containerd/containerd.sock
evictionHard:
  imagefs.available: 5%
  nodefs.available: 5%
evictionMinimumReclaim:
  imagefs.available: 1%
  nodefs.available: 1%
evictionPressureTransitionPeriod: 10s
failCgroupV1: false
failSwapOn: false
kind: KubeletConfiguration
kubeAPIBurst: 400
kubeAPIQPS: 200
resolvConf: /etc/resolv.conf
serializeImagePulls: false
staticPodPath: /d/agent/pod-manifests
tlsCertFile: /d/agent/serving-kubelet.crt
tlsPrivateKeyFile: /d/agent/serving-kubelet.key
`

func TestKubeletConfiguration(t *testing.T) {
	for _, c := range []struct {
		name   string
		change func(*config.Node)
		traits host.Traits
		// differs holds the lines that the usual configuration lacks.
		differs string
	}{
		{name: "defaults"},
		{name: "systemd", traits: host.Traits{Systemd: true}, differs: "cgroupDriver: systemd\n"},
		{name: "the runtime's driver wins", traits: host.Traits{Systemd: true, RuntimeCgroupDriver: "cgroupfs"}},
		{
			name:    "cis profile",
			change:  func(n *config.Node) { n.AgentConfig.Profile = config.ProfileCIS },
			differs: "protectKernelDefaults: true\n",
		},
		{name: "an argument beats the profile", change: func(n *config.Node) {
			n.AgentConfig.Profile = config.ProfileCIS
			n.AgentConfig.ExtraKubeletArgs = []string{"protect-kernel-defaults=false"}
		}},
		{
			name:    "rootless",
			change:  func(n *config.Node) { n.AgentConfig.Rootless = true },
			differs: "volumePluginDir: /var/lib/kubelet/volume-plugins\n",
		},
		{
			name:    "listen address",
			change:  func(n *config.Node) { n.AgentConfig.ListenAddress = netip.MustParseAddr("192.0.2.1") },
			differs: "address: 192.0.2.1\n",
		},
		{
			name:    "sockets",
			change:  func(n *config.Node) { n.AgentConfig.RuntimeSocket, n.ImageServiceEndpoint = "/r", "/i" },
			differs: "containerRuntimeEndpoint: unix:///r\nimageServiceEndpoint: unix:///i\n",
		},
		{
			name: "certificates",
			change: func(n *config.Node) {
				agent := &n.AgentConfig
				agent.ClientCA, agent.ServingKubeletCert, agent.ServingKubeletKey = "/ca", "/cert", "/key"
			},
			differs: "    clientCAFile: /ca\ntlsCertFile: /cert\ntlsPrivateKeyFile: /key\n",
		},
	} {
		node := testNode("/d")
		if c.change != nil {
			c.change(node)
		}
		content, err := withoutUnset(KubeletDefaults(node, c.traits, logsapi.LoggingConfiguration{}))
		if err != nil {
			t.Fatal(err)
		}
		var differs string
		for line := range strings.Lines(string(content)) {
			if !strings.Contains(usualKubeletConfig, line) {
				differs += line
			}
		}
		if differs != c.differs || c.differs == "" && string(content) != usualKubeletConfig {
			t.Errorf("%s: got\n%s", c.name, content)
		}
	}
}
