package credentials

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"knarr/internal/base/pki"
	"knarr/pkg/daemons/config"
)

// caNotice is the time that an operator gets to replace a CA.
const caNotice = 90 * 24 * time.Hour

// Certificate describes the first certificate in a file.
type Certificate struct {
	// Name is the path below the data directory.
	Name    string    `json:"name"`
	Service string    `json:"service,omitempty"`
	Subject string    `json:"subject"`
	IsCA    bool      `json:"isCA"`
	Expires time.Time `json:"expires"`
	Usable  bool      `json:"usable"`
	Problem string    `json:"problem,omitempty"`

	Files pki.Pair `json:"-"`
}

// Services maps k3s's names for --service to the patterns of their files.
func Services() map[string][]string {
	return map[string][]string{
		"admin":              {"client-admin"},
		"api-server":         {"*-kube-apiserver"},
		"auth-proxy":         {"client-auth-proxy"},
		"controller-manager": {"client-controller", "serving-controllers"},
		"etcd":               {"client", "*server-client"},
		"k3s-controller":     {"client-k3s-controller"},
		"kube-proxy":         {"client-kube-proxy"},
		"kubelet":            {"*-kubelet"},
		"scheduler":          {"client-scheduler"},
		"supervisor":         {"client-supervisor"},
	}
}

func serviceOf(base string) string {
	for service, patterns := range Services() {
		for _, pattern := range patterns {
			if matches, _ := filepath.Match(pattern, base); matches {
				return service
			}
		}
	}
	return ""
}

// Survey lists a host's certificates, the first to expire first. On an agent, control is nil.
func Survey(node *config.Node, control *config.Control) (all []Certificate) {
	dirs := []string{node.AgentDir()}
	if control != nil {
		dirs = append(dirs, control.Runtime.TLSDir, filepath.Join(control.Runtime.TLSDir, "etcd"))
	}
	for _, dir := range dirs {
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			if base, is := strings.CutSuffix(file.Name(), ".crt"); is && !strings.HasSuffix(base, ".nochain") {
				c := examine(pki.PairAt(filepath.Join(dir, base)))
				c.Name, c.Service = strings.TrimPrefix(c.Files.Cert, node.DataDir+"/"), serviceOf(base)
				all = append(all, c)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) })
	return all
}

func examine(files pki.Pair) Certificate {
	chain, err := certutil.CertsFromFile(files.Cert)
	if err != nil {
		return Certificate{Files: files, Problem: "cannot be read"}
	}
	cert := chain[0]
	c := Certificate{Files: files, Subject: cert.Subject.String(), IsCA: cert.IsCA, Expires: cert.NotAfter}
	switch left := time.Until(cert.NotAfter); {
	case left < 0:
		c.Problem = "expired on " + cert.NotAfter.Format(time.DateOnly)
	case time.Now().Before(cert.NotBefore):
		c.Problem = "is not valid before " + cert.NotBefore.Format(time.DateOnly)
	case cert.IsCA && left < caNotice:
		c.Usable, c.Problem = true, "expires on "+cert.NotAfter.Format(time.DateOnly)
	case !cert.IsCA && left < pki.Lifetime(cert)/5:
		c.Usable, c.Problem = true, "should have been renewed; it expires on "+cert.NotAfter.Format(time.DateOnly)
	default:
		c.Usable = true
	}
	return c
}
