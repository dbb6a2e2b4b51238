package daemonargs

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	logsapi "k8s.io/component-base/logs/api/v1"
	kubelet "k8s.io/kubelet/config/v1beta1"

	"knarr/internal/base/args"
	"knarr/internal/host"
	"knarr/pkg/daemons/config"
)

func dropInDir(node *config.Node) string {
	return filepath.Join(node.AgentDir(), "etc", "kubelet.conf.d")
}

func staticPodDir(node *config.Node) string { return filepath.Join(node.AgentDir(), "pod-manifests") }

// KubeletRoot is the directory in which the kubelet keeps its state and pods' volumes.
func KubeletRoot(agent *config.Agent) string {
	return filepath.Clean(cmp.Or(args.Value(agent.ExtraKubeletArgs, "root-dir"), agent.RootDir))
}

// RuntimeSocket is the path at which the kubelet finds its container runtime.
func RuntimeSocket(agent *config.Agent) string {
	given := args.Value(agent.ExtraKubeletArgs, "container-runtime-endpoint")
	return cmp.Or(strings.TrimPrefix(given, "unix://"), agent.RuntimeSocket)
}

// Kubelet returns the kubelet's arguments. Whatever a configuration file can
// say is left to KubeletDefaults, so that users' drop-ins can override it.
func Kubelet(node *config.Node, traits host.Traits) []string {
	agent := node.AgentConfig
	_, extra := args.Take(agent.ExtraKubeletArgs, "config")
	_, extra = args.Take(extra, "config-dir")
	defaults := args.Defaults{
		// With no main file the kubelet falls back to legacy defaults, among
		// them a read-only port that needs no credentials.
		"config":            filepath.Join(dropInDir(node), defaultsFile),
		"config-dir":        convertedDir(node),
		"kubeconfig":        agent.KubeConfigKubelet,
		"hostname-override": agent.NodeName,
		// Without it the kubelet looks its own name up, slowly where DNS is dead.
		"node-ip":  args.List(agent.NodeIPs),
		"root-dir": agent.RootDir,
		"cert-dir": filepath.Join(agent.RootDir, "pki"),
	}
	if !agent.DisableCCM {
		defaults["cloud-provider"] = "external"
	}
	if traits.CredentialProviders {
		defaults["image-credential-provider-bin-dir"] = agent.ImageCredProvBinDir
		defaults["image-credential-provider-config"] = agent.ImageCredProvConfig
	}
	if len(agent.NodeLabels) > 0 {
		// Unlike a default, this stays beside the user's own node-labels argument.
		extra = append(extra, "node-labels+="+strings.Join(agent.NodeLabels, ","))
	}
	if len(agent.NodeTaints) > 0 {
		defaults["register-with-taints"] = strings.Join(agent.NodeTaints, ",")
	}
	return args.Merge(defaults, extra)
}

// KubeletDefaults returns the first of the kubelet's drop-ins.
func KubeletDefaults(
	node *config.Node, traits host.Traits, logging logsapi.LoggingConfiguration,
) kubelet.KubeletConfiguration {
	agent := node.AgentConfig
	defaults := kubelet.KubeletConfiguration{
		TypeMeta: metav1.TypeMeta{APIVersion: kubelet.SchemeGroupVersion.String(), Kind: "KubeletConfiguration"},

		TLSCertFile:       agent.ServingKubeletCert,
		TLSPrivateKeyFile: agent.ServingKubeletKey,
		Authentication: kubelet.KubeletAuthentication{
			X509:      kubelet.KubeletX509Authentication{ClientCAFile: agent.ClientCA},
			Webhook:   kubelet.KubeletWebhookAuthentication{Enabled: new(true)},
			Anonymous: kubelet.KubeletAnonymousAuthentication{Enabled: new(false)},
		},
		Authorization: kubelet.KubeletAuthorization{Mode: kubelet.KubeletAuthorizationModeWebhook},

		ContainerRuntimeEndpoint: "unix://" + agent.RuntimeSocket,
		StaticPodPath:            staticPodDir(node),
		ClusterDNS:               args.Strings(agent.ClusterDNSs),
		ClusterDomain:            agent.ClusterDomain,
		ResolverConfig:           &agent.ResolvConf,

		// At the default of 50 a second, a burst of pods waits for its own status updates.
		KubeAPIQPS:   new(int32(200)),
		KubeAPIBurst: 400,

		CgroupDriver:        "cgroupfs",
		FailCgroupV1:        new(false),
		FailSwapOn:          new(false),
		SerializeImagePulls: new(false),
		Logging:             logging,

		EvictionHard: map[string]string{"imagefs.available": "5%", "nodefs.available": "5%"},
		// This margin keeps a node from flapping, so pods need not wait upstream's five minutes as well.
		// A wider margin would keep pods off a disk that is as empty as it was before the pressure.
		EvictionMinimumReclaim:           map[string]string{"imagefs.available": "1%", "nodefs.available": "1%"},
		EvictionPressureTransitionPeriod: metav1.Duration{Duration: 10 * time.Second},
	}
	defaults.ProtectKernelDefaults = ProtectsKernel(&agent)
	if node.ImageServiceEndpoint != "" {
		defaults.ImageServiceEndpoint = "unix://" + node.ImageServiceEndpoint
	}
	if agent.Rootless {
		defaults.VolumePluginDir = filepath.Join(agent.RootDir, "volume-plugins")
	}
	if traits.Systemd {
		defaults.CgroupDriver = "systemd"
	}
	if traits.RuntimeCgroupDriver != "" {
		defaults.CgroupDriver = traits.RuntimeCgroupDriver
	}
	if agent.ListenAddress.IsValid() {
		defaults.Address = agent.ListenAddress.String()
	}
	return defaults
}

// ProtectsKernel reports whether the kubelet must leave the host's sysctls alone.
func ProtectsKernel(agent *config.Agent) bool {
	if given, err := strconv.ParseBool(args.Value(agent.ExtraKubeletArgs, "protect-kernel-defaults")); err == nil {
		return given
	}
	return agent.ProtectKernelDefaults || agent.Profile == config.ProfileCIS
}
