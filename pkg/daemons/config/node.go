package config

import (
	"cmp"
	"net/netip"
	"path/filepath"
)

// DefaultEmbeddedRegistryPort is one that firewalls set up for k3s have open between nodes.
const DefaultEmbeddedRegistryPort = 5001

// Node configures what runs beside the kubelet: the runtime, the pod network
// and the link to the servers.
type Node struct {
	DataDir string

	// ServerAddress is the https URL to join, and Token the secret to join with.
	ServerAddress string
	Token         string
	// CACerts is the PEM bundle that verifies the servers, once joined.
	CACerts []byte

	// Certificate is the .crt file that the node shows them. Its key is the .key beside it.
	Certificate string
	// LBServerPort is where an agent balances over the servers, on loopback.
	LBServerPort int

	// FlannelBackend, NoFlannel, Flannel and Features come from the server.
	FlannelBackend string
	NoFlannel      bool
	Flannel        FlannelOptions
	Features       NetworkFeatures
	// FlannelConf is flannel's net-conf.json. With FlannelConfOverride it is the
	// user's, and is read and not written.
	FlannelConf         string
	FlannelConfOverride bool
	// FlannelCNIConf is the user's CNI configuration list, if any.
	FlannelCNIConf string
	// FlannelIface is an interface's name, or a range that holds its address.
	FlannelIface string
	// FlannelMTU is the pods' MTU; zero means detect it.
	FlannelMTU               int
	FlannelNoChecksumOffload bool
	// MulticastInterfaces lead to the LANs with which pods exchange multicast.
	MulticastInterfaces []string

	// ContainerRuntimeEndpoint is the socket of a runtime to use in place of the embedded
	// containerd, and Docker stands for that of cri-dockerd.
	ContainerRuntimeEndpoint string
	Docker                   bool
	// ImageServiceEndpoint is the socket through which images are pulled, if it is another.
	ImageServiceEndpoint string

	Containerd Containerd
	// DisableSELinux keeps containerd from labelling containers.
	DisableSELinux bool
	// DefaultRuntime runs the pods that have no RuntimeClass.
	DefaultRuntime string
	// Images is the directory of image archives to import.
	Images string
	// EmbeddedRegistry comes from the server. Other nodes then fetch images at EmbeddedRegistryPort.
	EmbeddedRegistry     bool
	EmbeddedRegistryPort int
	// LocalStoragePath holds this node's local volumes. It comes from the server.
	LocalStoragePath string

	AgentConfig Agent
}

// Containerd locates the embedded containerd.
type Containerd struct {
	Address string
	Root    string
	State   string
	Config  string
	Opt     string
	// NoDefaultEndpoint keeps a registry that has mirrors from being contacted.
	NoDefaultEndpoint bool
	// NonrootDevices has a container's user own its devices.
	NonrootDevices bool
}

// Agent configures the kubelet and kube-proxy.
type Agent struct {
	// NodeName defaults to the host's name.
	NodeName string
	// WithNodeID appends a random suffix, kept in NodeConfigPath, to the name.
	WithNodeID bool
	// NodeConfigPath holds what identifies this host across reinstalls.
	NodeConfigPath string
	// NodeIPs holds one address per IP family, and NodeIP the first. They are
	// detected when empty.
	NodeIP  netip.Addr
	NodeIPs []netip.Addr
	// NodeExternalIPs are where others reach the node, and NodeExternalIP the first.
	NodeExternalIP  netip.Addr
	NodeExternalIPs []netip.Addr
	// NodeInternalDNSs and NodeExternalDNSs are names among the Node's addresses.
	NodeInternalDNSs []string
	NodeExternalDNSs []string
	// NodeLabels and NodeTaints are set when the Node is registered.
	NodeLabels []string
	NodeTaints []string
	// ListenAddress is where the kubelet listens; zero means every address.
	ListenAddress netip.Addr

	// ServiceAddresses narrow the host's addresses on which Services answer. Each
	// is a range, "localhost" or "primary"; none means every address.
	ServiceAddresses []string

	// The cluster's ranges, DNS addresses and domain come from the server.
	ClusterCIDR   netip.Prefix
	ClusterCIDRs  []netip.Prefix
	ServiceCIDRs  []netip.Prefix
	ClusterDNS    netip.Addr
	ClusterDNSs   []netip.Addr
	ClusterDomain string
	// So do these.
	IPSECPSK         string
	DisableCCM       bool
	DisableNPC       bool
	DisableKubeProxy bool

	// StrongSwanDir holds the ipsec backend's configuration and sockets.
	StrongSwanDir string
	// NetworkPolicyAuditLog is the file for denials; empty means none.
	NetworkPolicyAuditLog string

	// ResolvConf is the resolver file for pods; it is chosen when empty.
	ResolvConf    string
	RootDir       string
	RuntimeSocket string
	PauseImage    string
	Snapshotter   string
	// PrivateRegistry is the path of registries.yaml.
	PrivateRegistry string

	// CNIPlugin says that knarr writes the CNI configuration itself.
	CNIPlugin  bool
	CNIBinDir  string
	CNIConfDir string

	ClientCA                string
	ServingKubeletCert      string
	ServingKubeletKey       string
	KubeConfigKubelet       string
	KubeConfigKubeProxy     string
	KubeConfigK3sController string

	// Rootless runs all of knarr in an ordinary user's namespaces.
	Rootless bool
	// ProtectKernelDefaults has the kubelet refuse sysctls that it would otherwise set. Profile implies it.
	ProtectKernelDefaults bool
	Profile               string
	// The kubelet's image credential providers are used if both of these exist.
	ImageCredProvBinDir string
	ImageCredProvConfig string

	ExtraKubeletArgs   []string
	ExtraKubeProxyArgs []string
}

// SetDefaults fills every field that is still zero and derives the rest. The
// CNI fields wait for FlannelBackend, so call it again once that is known.
func (n *Node) SetDefaults() {
	setDefault(&n.DataDir, DefaultDataDir)
	agent := &n.AgentConfig
	n.LBServerPort = cmp.Or(n.LBServerPort, 6444)
	n.EmbeddedRegistryPort = cmp.Or(n.EmbeddedRegistryPort, DefaultEmbeddedRegistryPort)
	generatedConf := filepath.Join(n.AgentDir(), "etc", "flannel", "net-conf.json")
	setDefault(&n.FlannelConf, generatedConf)
	n.FlannelConfOverride = n.FlannelConfOverride || n.FlannelConf != generatedConf
	for field, name := range map[*string]string{
		&agent.StrongSwanDir:           "strongswan",
		&n.Certificate:                 "client-kubelet.crt",
		&n.Images:                      "images",
		&n.Containerd.Root:             "containerd",
		&n.Containerd.Opt:              "containerd/opt",
		&n.Containerd.Config:           "etc/containerd/config.toml",
		&agent.ClientCA:                "client-ca.crt",
		&agent.ServingKubeletCert:      "serving-kubelet.crt",
		&agent.ServingKubeletKey:       "serving-kubelet.key",
		&agent.KubeConfigKubelet:       "kubelet.kubeconfig",
		&agent.KubeConfigKubeProxy:     "kubeproxy.kubeconfig",
		&agent.KubeConfigK3sController: "k3scontroller.kubeconfig",
	} {
		setDefault(field, filepath.Join(n.AgentDir(), name))
	}
	// Monitoring agents and CI runners written for k3s and RKE2 mount this path.
	setDefault(&n.Containerd.Address, "/run/k3s/containerd/containerd.sock")
	setDefault(&n.Containerd.State, "/run/knarr/containerd")

	setDefault(&agent.NodeConfigPath, "/etc/rancher/node")
	setDefault(&agent.RootDir, "/var/lib/kubelet")
	if n.Docker {
		setDefault(&agent.RuntimeSocket, "/run/cri-dockerd.sock")
	}
	setDefault(&agent.RuntimeSocket, cmp.Or(n.ContainerRuntimeEndpoint, n.Containerd.Address))
	setDefault(&agent.ImageCredProvBinDir, "/var/lib/rancher/credentialprovider/bin")
	setDefault(&agent.ImageCredProvConfig, "/var/lib/rancher/credentialprovider/config.yaml")
	setDefault(&agent.PauseImage, "localhost/knarr/pause:builtin")
	setDefault(&agent.Snapshotter, "overlayfs")
	setDefault(&agent.PrivateRegistry, "/etc/rancher/knarr/registries.yaml")
	setDefault(&n.DefaultRuntime, "runc")
	setDefault(&n.LocalStoragePath, filepath.Join(n.DataDir, "storage"))
	pair(&agent.NodeIP, &agent.NodeIPs)
	pair(&agent.NodeExternalIP, &agent.NodeExternalIPs)
	pair(&agent.ClusterCIDR, &agent.ClusterCIDRs)
	pair(&agent.ClusterDNS, &agent.ClusterDNSs)
	if n.FlannelBackend != "" {
		n.setCNIDefaults()
	}
}

func (n *Node) setCNIDefaults() {
	agent := &n.AgentConfig
	n.NoFlannel = n.NoFlannel || n.FlannelBackend == FlannelBackendNone
	agent.CNIPlugin = !n.NoFlannel
	if agent.CNIPlugin && !n.HasExternalRuntime() {
		setDefault(&agent.CNIBinDir, filepath.Join(n.DataDir, "data", "cni"))
		setDefault(&agent.CNIConfDir, filepath.Join(n.AgentDir(), "etc", "cni", "net.d"))
		return
	}
	// Other networks install themselves in the standard places, and other runtimes look there.
	setDefault(&agent.CNIBinDir, "/opt/cni/bin")
	setDefault(&agent.CNIConfDir, "/etc/cni/net.d")
}

// AgentDir is the part of the data directory that every node has.
func (n *Node) AgentDir() string { return filepath.Join(n.DataDir, "agent") }

// HasExternalRuntime reports whether the embedded containerd is left out.
func (n *Node) HasExternalRuntime() bool { return n.Docker || n.ContainerRuntimeEndpoint != "" }

// SharingPorts lists the TCP port at which this node serves its images, if it does.
func (n *Node) SharingPorts() []int {
	if !n.EmbeddedRegistry || n.HasExternalRuntime() {
		return nil
	}
	return []int{n.EmbeddedRegistryPort}
}

// KubeletAddress is where programs on the node reach its kubelet.
func (a *Agent) KubeletAddress() netip.Addr {
	return cmp.Or(a.ListenAddress, netip.AddrFrom4([4]byte{127, 0, 0, 1}))
}
