package upstream

import (
	"context"

	"github.com/spf13/pflag"
	"k8s.io/kubernetes/cmd/kube-proxy/app"
)

// KubeProxyName is the daemon's name.
const KubeProxyName = "kube-proxy"

// NewKubeProxy checks the arguments and returns the function that runs kube-proxy. That
// returns only on failure: the rules stay in place when the process ends.
func NewKubeProxy(arguments []string) (run func(context.Context) error, err error) {
	options := app.NewOptions()
	own := pflag.NewFlagSet(KubeProxyName, pflag.ContinueOnError)
	options.AddFlags(own)
	flags, err := parseFlags(KubeProxyName, map[string]*pflag.FlagSet{KubeProxyName: own}, arguments)
	if err != nil {
		return nil, err
	}
	release, err := fillConfig(flags, map[string]string{
		"kubeconfig":                        "clientConnection.kubeconfig",
		"cluster-cidr":                      "clusterCIDR",
		"proxy-mode":                        "mode",
		"healthz-bind-address":              "healthzBindAddress",
		"metrics-bind-address":              "metricsBindAddress",
		"nodeport-addresses":                "nodePortAddresses",
		"iptables-localhost-nodeports":      "iptables.localhostNodePorts",
		"conntrack-max-per-core":            "conntrack.maxPerCore",
		"conntrack-tcp-timeout-established": "conntrack.tcpEstablishedTimeout",
		"conntrack-tcp-timeout-close-wait":  "conntrack.tcpCloseWaitTimeout",
	})
	if err != nil {
		return nil, err
	}
	if err := options.Complete(flags); err != nil {
		return nil, invalidArguments(KubeProxyName, err)
	}
	return func(ctx context.Context) error {
		defer release()
		return options.Run(ctx)
	}, invalidArguments(KubeProxyName, options.Validate())
}
