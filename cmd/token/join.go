package token

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"

	"github.com/urfave/cli/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"knarr/internal/command"
	"knarr/internal/join"
	"knarr/internal/shell"
)

func joinLine(c *cli.Context, client kubernetes.Interface) error {
	if c.Duration("ttl") < 0 || c.Args().Present() {
		return errors.New("join takes only flags, and a --ttl of 0 or more")
	}
	server, err := serverURL(c, client)
	if err != nil {
		return err
	}
	pin, err := publicKeyPin(c)
	if err != nil {
		return err
	}
	whole, err := store(c, client, "", "knarr token join")
	if err != nil {
		return err
	}
	// curl's -k skips only the CA, which the host does not know yet; the pin holds.
	fmt.Fprintf(c.App.Writer, "curl -fsSkg --noproxy '*' --pinnedpubkey %s %s | KNARR_URL=%s KNARR_TOKEN=%s INSTALL_KNARR_PIN=%[1]s sh -s -\n",
		shell.Quote(pin), shell.Quote(server+join.InstallerPath), shell.Quote(server), shell.Quote(whole))
	return nil
}

func serverURL(c *cli.Context, client kubernetes.Interface) (string, error) {
	if c.IsSet("server") {
		given, err := url.Parse(c.String("server"))
		if err != nil || given.Scheme != "https" || given.Host == "" || given.User != nil {
			return "", errors.New("--server must look like https://HOST:6443")
		}
		return "https://" + given.Host, nil
	}
	api, err := client.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Get(c.Context, "kubernetes", metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	if len(api.Endpoints) == 0 || len(api.Ports) == 0 {
		return "", errors.New("the server advertises no address yet: try again, or give --server")
	}
	return "https://" + net.JoinHostPort(api.Endpoints[0].Addresses[0], strconv.Itoa(int(*api.Ports[0].Port))), nil
}

// publicKeyPin identifies the key of the API's certificate, as curl spells it.
func publicKeyPin(c *cli.Context) (string, error) {
	api, err := command.API(c)
	if err != nil {
		return "", err
	}
	trust, err := rest.TLSConfigFor(api)
	address, addressErr := url.Parse(api.Host)
	if err := errors.Join(err, addressErr); err != nil {
		return "", err
	}
	conn, err := (&tls.Dialer{Config: trust}).DialContext(c.Context, "tcp", address.Host)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	sum := sha256.Sum256(conn.(*tls.Conn).ConnectionState().PeerCertificates[0].RawSubjectPublicKeyInfo)
	return "sha256//" + base64.StdEncoding.EncodeToString(sum[:]), nil
}
