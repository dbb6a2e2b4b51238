package daemonargs

import (
	"slices"
	"testing"

	logsapi "k8s.io/component-base/logs/api/v1"

	"knarr/internal/host"
	"knarr/pkg/daemons/config"
)

// No flag sets these fields, so no end-to-end test can move them.
func TestPathsReachTheDaemons(t *testing.T) {
	node := config.Node{AgentConfig: config.Agent{
		ServingKubeletCert: "/a/cert", ServingKubeletKey: "/a/key", ClientCA: "/a/ca", RootDir: "/a/root",
		KubeConfigKubelet: "/a/kubelet", KubeConfigKubeProxy: "/a/proxy", RuntimeSocket: "/a/socket",
	}}
	node.SetDefaults()
	settings := KubeletDefaults(&node, host.Traits{}, logsapi.LoggingConfiguration{})
	got := []string{
		settings.TLSCertFile, settings.TLSPrivateKeyFile, settings.Authentication.X509.ClientCAFile,
		settings.ContainerRuntimeEndpoint,
	}
	if want := []string{"/a/cert", "/a/key", "/a/ca", "unix:///a/socket"}; !slices.Equal(got, want) {
		t.Errorf("the kubelet's configuration has %q, want %q", got, want)
	}
	arguments := slices.Concat(Kubelet(&node, host.Traits{}), KubeProxy(&node.AgentConfig, host.Traits{}))
	for _, want := range []string{"--root-dir=/a/root", "--kubeconfig=/a/kubelet", "--kubeconfig=/a/proxy"} {
		if !slices.Contains(arguments, want) {
			t.Errorf("%s is missing from %q", want, arguments)
		}
	}
}
