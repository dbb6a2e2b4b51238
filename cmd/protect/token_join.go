package protect

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/client-go/kubernetes"

	"knarr/cmd/command"
	"knarr/internal/admin/installed"
	"knarr/internal/base/shell"
	"knarr/internal/options"
	"knarr/internal/protocol/join"
	"knarr/internal/protocol/token"
	"knarr/internal/store/datastore"
	"knarr/pkg/daemons/config"
)

func joinCommand() *cli.Command {
	return &cli.Command{
		Name: "join", Usage: "Print a line that makes a blank host an agent or a server", Action: joinLine,
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name: "role", Value: options.Agent.String(), Usage: "The new host's `ROLE`: agent or server",
			},
			&cli.DurationFlag{
				Name: "ttl", Value: 24 * time.Hour,
				Usage: "An agent's token expires after this `DURATION`; 0 means never",
			},
			command.ServerFlag(), command.KubeconfigFlag(),
		},
	}
}

func joinLine(c *cli.Context) error {
	if c.Duration("ttl") < 0 || c.Args().Present() {
		return errors.New("join takes only flags, and a --ttl of 0 or more")
	}
	switch role := c.String("role"); role {
	case options.Agent.String():
		return connected(agentLine)(c)
	case options.Server.String():
		return serverLine(c)
	default:
		return fmt.Errorf("--role is agent or server, not %q", role)
	}
}

func agentLine(c *cli.Context, client kubernetes.Interface) error {
	api, err := command.API(c)
	if err != nil {
		return err
	}
	servers, err := command.FindServers(c, api)
	if err != nil {
		return err
	}
	whole, err := store(c, client, "", "knarr token join")
	if err == nil {
		fmt.Fprintln(c.App.Writer, installLine(servers, whole, nil))
	}
	return err
}

func serverLine(c *cli.Context) error {
	if c.IsSet("ttl") {
		return errors.New("a server joins with the cluster's own token, which does not expire: leave out --ttl")
	}
	if err := command.NeedRoot(c); err != nil {
		return err
	}
	host, err := installed.Find("", "")
	if err != nil {
		return err
	}
	// Only this host has the token, so a kubeconfig of another cluster must not count.
	if c.IsSet("kubeconfig") && c.String("kubeconfig") != os.Getenv("KUBECONFIG") {
		return errors.New("a server's line is made from this host's own files: leave out --kubeconfig")
	}
	control, api, err := command.RunningServer(host)
	if err != nil {
		return err
	}
	if datastore.KindOf(control) == datastore.SQLite {
		return errors.New("this cluster uses SQLite, which allows one server: " +
			"first run `knarr install --cluster-init`, or restart knarr with that flag, " +
			"which moves the cluster into etcd")
	}
	whole, err := token.Read(control.Runtime.TokenFile)
	if err != nil {
		return err
	}
	servers, err := command.FindServers(c, api)
	if err != nil {
		return err
	}
	variables, files := datastoreSettings(control.Datastore)
	fmt.Fprintln(c.App.Writer, installLine(servers, whole.Encode(), variables), options.Server)
	fmt.Fprintln(c.App.ErrWriter, "This line holds the server token, which gives full control of the cluster.")
	if len(files) > 0 {
		fmt.Fprintln(c.App.ErrWriter, "First copy these files to the same paths on the new host:",
			strings.Join(files, " "))
	}
	return nil
}

// datastoreSettings returns the variables that lead to an external datastore, and the files that they name.
func datastoreSettings(store config.Datastore) (variables, files []string) {
	if store.Endpoint == "" {
		return nil, nil
	}
	variables = []string{"KNARR_DATASTORE_ENDPOINT=" + shell.Quote(store.Endpoint)}
	for _, file := range []struct{ variable, path string }{
		{"KNARR_DATASTORE_CAFILE", store.CAFile},
		{"KNARR_DATASTORE_CERTFILE", store.CertFile},
		{"KNARR_DATASTORE_KEYFILE", store.KeyFile},
	} {
		if file.path != "" {
			variables = append(variables, file.variable+"="+shell.Quote(file.path))
			files = append(files, file.path)
		}
	}
	return variables, files
}

func installLine(servers command.Servers, wholeToken string, variables []string) string {
	address, pins := servers.URL.String(), shell.Quote(publicKeyPins(servers.Certificates))
	variables = append([]string{
		"KNARR_URL=" + shell.Quote(address), "KNARR_TOKEN=" + shell.Quote(wholeToken), "INSTALL_KNARR_PIN=" + pins,
	}, variables...)
	// curl's -k skips only the CA, which the host does not know yet; the pin holds.
	return fmt.Sprintf("curl -fsSkg --noproxy '*' --pinnedpubkey %s %s | %s sh -s -",
		pins, shell.Quote(address+join.InstallerPath), strings.Join(variables, " "))
}

// publicKeyPins names the keys as curl spells them. A load balancer may lead to any of the servers.
func publicKeyPins(certificates []*x509.Certificate) string {
	var pins []string
	for _, certificate := range certificates {
		sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
		pins = append(pins, "sha256//"+base64.StdEncoding.EncodeToString(sum[:]))
	}
	return strings.Join(pins, ";")
}
