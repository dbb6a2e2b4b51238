// Package join defines what nodes and servers say to each other on port 6443.
// Nodes of one version talk to servers of another, so fields are only added.
package join

import "net/netip"

// Routes.
const (
	PingPath         = "/ping"
	CACertsPath      = "/cacerts"
	SettingsPath     = "/v1-knarr/config"
	CertificatesPath = "/v1-knarr/certificates"
	ConnectPath      = "/v1-knarr/connect"
	// InstallerPath is public. DistPath, a folder like a release's, needs a token.
	InstallerPath = "/v1-knarr/install.sh"
	DistPath      = "/v1-knarr/dist/"
)

// StaticPath is where server/static is served.
const StaticPath = "/static/"

// APIName is in the API's certificate, and in no node's.
const APIName = "kubernetes.default.svc"

// NodeUserPrefix and a node's name make the user name in its certificates.
const NodeUserPrefix = "system:node:"

// Headers with which a node says who it is.
const (
	NodeNameHeader     = "Knarr-Node-Name"
	NodePasswordHeader = "Knarr-Node-Password"
	// NodeUIDHeader names the Node that the caller has had since knarr was started there.
	// Once that is deleted, the answer is 410 Gone, whatever token comes with it.
	NodeUIDHeader = "Knarr-Node-Uid"
)

// ExternalIPAnnotation on a Node lists its external addresses.
const ExternalIPAnnotation = "k3s.io/external-ip"

// These annotations on a Node list the names among its addresses.
const (
	InternalDNSAnnotation = "k3s.io/internal-dns"
	ExternalDNSAnnotation = "k3s.io/external-dns"
)

// TunnelAddress is the type of address by which the apiserver reaches a node whose IP address is not unique.
// It is none of Kubernetes' types, since names of those are the user's and need not lead to the kubelet.
const TunnelAddress = "Tunnel"

// MaxMessageBytes bounds each request and response body.
const MaxMessageBytes = 256 << 10

// Certificate names one of a node's certificates; the name is also its file's.
type Certificate string

// The certificates that each node holds.
const (
	ServingKubelet   Certificate = "serving-kubelet"
	ClientKubelet    Certificate = "client-kubelet"
	ClientKubeProxy  Certificate = "client-kube-proxy"
	ClientController Certificate = "client-k3s-controller"
)

// CertificatesRequest asks for a node's certificates.
type CertificatesRequest struct {
	Addresses []netip.Addr `json:"addresses"`
	// Requests holds a DER signing request for each certificate.
	Requests map[Certificate][]byte `json:"requests"`
}

// CertificatesResponse carries PEM certificates.
type CertificatesResponse struct {
	Certificates map[Certificate]string `json:"certificates"`
	ServerCA     string                 `json:"serverCA"`
	ClientCA     string                 `json:"clientCA"`
	// Trust is absent until the CAs are first rotated.
	Trust Trust `json:"trust,omitzero"`
}
