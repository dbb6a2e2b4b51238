package config

import (
	"cmp"
	"io/fs"
	"net/netip"
	"path/filepath"
	"slices"
	"time"
)

// Control configures a server's control plane.
type Control struct {
	DataDir string

	// BindAddress is where the API listens; the zero value means every address.
	BindAddress netip.Addr
	// HTTPSPort is the port written into kubeconfigs. ListenPort, the one that
	// the apiserver binds, and AdvertisePort default to it.
	HTTPSPort  int
	ListenPort int
	// AdvertiseIP and AdvertisePort are the endpoint of the kubernetes Service.
	// A zero AdvertiseIP means the node's address.
	AdvertiseIP   netip.Addr
	AdvertisePort int
	// VirtualIP, if set, is an address of the API that one healthy server holds.
	VirtualIP netip.Addr
	// SANs are extra names and addresses for the API's certificate.
	SANs []string

	// Token is the cluster's secret; empty means generate one at first start.
	Token string
	// AgentToken joins agents only; empty means derive one from Token.
	AgentToken string

	// Each plural holds one entry per IP family, and its singular the first.
	ClusterIPRange  netip.Prefix
	ClusterIPRanges []netip.Prefix
	ServiceIPRange  netip.Prefix
	ServiceIPRanges []netip.Prefix
	ClusterDNS      netip.Addr
	ClusterDNSs     []netip.Addr

	ClusterDomain        string
	ServiceNodePortRange string
	FlannelBackend       string
	Flannel              FlannelOptions
	Features             NetworkFeatures
	// IPSECPSK is the ipsec backend's key; empty means generate one.
	IPSECPSK string
	// DisableNPC turns off NetworkPolicy, and DisableCCM the controller that sets
	// nodes' addresses and provider IDs.
	DisableNPC bool
	DisableCCM bool
	// NoScheduler leaves the scheduler out of this server, and DisableAgent its node.
	NoScheduler  bool
	DisableAgent bool
	// DisableKubeProxy leaves Services to another program, on every node.
	DisableKubeProxy bool

	// Profile is ProfileCIS or empty. The two files replace those that it brings.
	Profile               string
	AuditPolicyFile       string
	PodSecurityConfigFile string

	KubeConfigOutput string
	KubeConfigMode   fs.FileMode
	KubeConfigGroup  string
	KubeConfigName   string

	// Disables names add-ons to remove; Skips names packaged ones that are not
	// written to the manifests directory, and includes Disables.
	Disables  []string
	Skips     []string
	NoCoreDNS bool
	// Enables names add-ons to deploy before anything needs them.
	Enables []string
	// ServiceLBAddresses make up the AddressPool that knarr itself keeps.
	ServiceLBAddresses []AddressRange
	// DefaultLocalStoragePath holds local volumes on every node; empty means
	// storage/ in each node's data directory.
	DefaultLocalStoragePath string
	// SystemDefaultRegistry is where knarr's images that are not built in come from.
	SystemDefaultRegistry string
	// EmbeddedRegistry has nodes fetch images from each other.
	EmbeddedRegistry bool
	// PruneManifests removes the objects of a file that was deleted.
	PruneManifests bool

	Datastore Datastore
	// ClusterInit starts embedded etcd, and JoinURL is a server to join.
	ClusterInit bool
	JoinURL     string
	// ClusterReset makes this server etcd's only member, or restores the
	// snapshot at ClusterResetRestorePath, instead of running.
	ClusterReset            bool
	ClusterResetRestorePath string
	ExtraEtcdArgs           []string
	EtcdExposeMetrics       bool
	Snapshots               Snapshots
	// EncryptSecrets turns on encryption of Secrets, with keys for EncryptProvider.
	EncryptSecrets  bool
	EncryptProvider string
	// PlainSecrets keeps a new cluster on an external datastore from encrypting them by default.
	PlainSecrets bool
	// CertificateLifetime is that of leaf certificates.
	CertificateLifetime time.Duration
	// ClusterWide holds, by option name, the settings given here that all servers share.
	ClusterWide map[string][]string
	// NoLeaderElect is set where the datastore allows only one server.
	NoLeaderElect bool

	ExtraAPIArgs          []string
	ExtraControllerArgs   []string
	ExtraSchedulerAPIArgs []string
	// ExtraCloudControllerArgs choose among the built-in cloud controller's parts.
	ExtraCloudControllerArgs []string

	DisableHelmController bool
	// HelmJobImage replaces the built-in image in Helm jobs.
	HelmJobImage  string
	ExtraHelmArgs []string

	Runtime ControlRuntime
}

// SetDefaults fills every field that is still zero and derives the rest.
func (c *Control) SetDefaults() {
	c.DataDir = cmp.Or(c.DataDir, DefaultDataDir)
	c.HTTPSPort = cmp.Or(c.HTTPSPort, 6443)
	c.ListenPort = cmp.Or(c.ListenPort, c.HTTPSPort)
	c.AdvertisePort = cmp.Or(c.AdvertisePort, c.HTTPSPort)

	pair(&c.ClusterIPRange, &c.ClusterIPRanges, netip.MustParsePrefix("10.42.0.0/16"))
	pair(&c.ServiceIPRange, &c.ServiceIPRanges, netip.MustParsePrefix("10.43.0.0/16"))
	pair(&c.ClusterDNS, &c.ClusterDNSs, c.defaultDNS()...)
	c.ClusterDomain = cmp.Or(c.ClusterDomain, "cluster.local")
	c.ServiceNodePortRange = cmp.Or(c.ServiceNodePortRange, "30000-32767")
	c.FlannelBackend = cmp.Or(c.FlannelBackend, FlannelBackendVXLAN)
	if c.FlannelBackend == "wireguard-native" {
		c.FlannelBackend = FlannelBackendWireguard
	}
	c.Features.Flows.setDefaults()

	c.KubeConfigOutput = cmp.Or(c.KubeConfigOutput, DefaultKubeConfig)
	c.KubeConfigName = cmp.Or(c.KubeConfigName, DefaultKubeConfigName)
	c.KubeConfigMode = cmp.Or(c.KubeConfigMode, 0o600)

	if c.NoCoreDNS {
		c.Disables = union(c.Disables, "coredns")
	}
	c.NoCoreDNS = slices.Contains(c.Disables, "coredns")
	c.Skips = union(c.Skips, c.Disables...)

	c.Datastore.Dir = cmp.Or(c.Datastore.Dir, filepath.Join(c.ServerDir(), "db"))
	c.Snapshots.setDefaults(c.Datastore.Dir)
	c.EncryptSecrets = c.EncryptSecrets || c.Profile == ProfileCIS && !c.HasOwnEncryption()
	c.EncryptProvider = cmp.Or(c.EncryptProvider, "secretbox")
	c.CertificateLifetime = cmp.Or(c.CertificateLifetime, 365*24*time.Hour)
	c.NoLeaderElect = c.Datastore.Endpoint == "" && !c.ClusterInit && c.JoinURL == ""
	c.Runtime.setDefaults(c.ServerDir())
}

// ServerDir is the part of the data directory that only servers have.
func (c *Control) ServerDir() string { return filepath.Join(c.DataDir, "server") }

// ManifestsDir is the directory that the AddOn deployer watches.
func (c *Control) ManifestsDir() string { return filepath.Join(c.ServerDir(), "manifests") }

// StaticDir is the directory that is served at /static/.
func (c *Control) StaticDir() string { return filepath.Join(c.ServerDir(), "static") }

// APIServiceIP is the address of the kubernetes Service.
func (c *Control) APIServiceIP() netip.Addr { return nthAddress(c.ServiceIPRange, 1) }

// defaultDNS is the tenth address of each Service range.
func (c *Control) defaultDNS() []netip.Addr {
	return mapSlice(c.ServiceIPRanges, func(services netip.Prefix) netip.Addr { return nthAddress(services, 10) })
}

func nthAddress(prefix netip.Prefix, n int) netip.Addr {
	addr := prefix.Masked().Addr()
	for range n {
		addr = addr.Next()
	}
	return addr
}
