package manage

import (
	"cmp"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"knarr/cmd/command"
	"knarr/internal/admin/installed"
	"knarr/internal/protocol/join"
)

// KubeconfigCommand returns knarr kubeconfig.
func KubeconfigCommand() *cli.Command {
	return &cli.Command{
		Name: "kubeconfig", Usage: "Print an administrator's kubeconfig for another machine", HideHelpCommand: true,
		Flags: append([]cli.Flag{
			command.ServerFlag(),
			&cli.StringFlag{
				Name: "name", Usage: "`NAME` of its cluster, user and context", DefaultText: "this node's name",
			},
		}, command.DataDirFlags()...),
		Action: command.OnHost(printKubeconfig),
	}
}

func printKubeconfig(c *cli.Context, host installed.Host) error {
	_, admin, err := command.RunningServer(host)
	if err != nil {
		return err
	}
	if err := rest.LoadTLSFiles(admin); err != nil {
		return err
	}
	certificates, err := cert.ParseCertsPEM(admin.CertData)
	if err != nil {
		return err
	}
	servers, err := command.FindServers(c, admin)
	if err != nil {
		return err
	}
	name := cmp.Or(c.String("name"), host.State.NodeName)
	text, err := clientcmd.Write(portableKubeconfig(name, servers, admin.TLSClientConfig))
	if err != nil {
		return err
	}
	if _, err := c.App.Writer.Write(text); err != nil {
		return err
	}
	fmt.Fprintf(c.App.ErrWriter, "This kubeconfig gives full control of the cluster until %s. Keep it private.\n",
		certificates[0].NotAfter.Format(time.DateOnly))
	return nil
}

func portableKubeconfig(name string, servers command.Servers, admin rest.TLSClientConfig) api.Config {
	cluster := &api.Cluster{Server: servers.URL.String(), CertificateAuthorityData: admin.CAData}
	for _, certificate := range servers.Certificates {
		// A tunnel, a NAT or a load balancer then works without --tls-san, and is still verified.
		if certificate.VerifyHostname(servers.URL.Hostname()) != nil {
			cluster.TLSServerName = join.APIName
		}
	}
	user := &api.AuthInfo{ClientCertificateData: admin.CertData, ClientKeyData: admin.KeyData}
	return api.Config{
		Clusters:       map[string]*api.Cluster{name: cluster},
		AuthInfos:      map[string]*api.AuthInfo{name: user},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}
