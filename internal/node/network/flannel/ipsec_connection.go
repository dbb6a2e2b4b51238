package flannel

import (
	"cmp"
	"encoding/hex"

	"github.com/flannel-io/flannel/pkg/lease"
)

// The types in this file are sections of strongSwan's swanctl.conf, as its VICI socket takes them.

type ikeConnection struct {
	Version         int                    `vici:"version"`
	LocalAddresses  []string               `vici:"local_addrs"`
	RemoteAddresses []string               `vici:"remote_addrs"`
	Proposals       []string               `vici:"proposals"`
	Encapsulate     bool                   `vici:"encap"`
	Mobike          bool                   `vici:"mobike"`
	DeadPeerDelay   string                 `vici:"dpd_delay"`
	SendCertificate string                 `vici:"send_cert"`
	Local           ikeAuth                `vici:"local"`
	Remote          ikeAuth                `vici:"remote"`
	Children        map[string]childTunnel `vici:"children"`
}

type ikeAuth struct {
	Method       string   `vici:"auth"`
	ID           string   `vici:"id"`
	Certificates []string `vici:"certs"`
	Authorities  []string `vici:"cacerts"`
}

type childTunnel struct {
	LocalSubnets  []string `vici:"local_ts"`
	RemoteSubnets []string `vici:"remote_ts"`
	Proposals     []string `vici:"esp_proposals"`
	ReqID         int      `vici:"reqid"`
	// Policies is off, since charon would take them away with the tunnel.
	Policies bool `vici:"policies"`
}

// connectionName names both the connection to a peer and its one tunnel. VICI allows no dot in it.
func connectionName(peer *lease.Lease) string {
	return "pods-" + peer.Subnet.StringSep("-", "-")
}

// connection accepts only the certificate with this subject for the peer's subnet.
func (t *certifiedTunnels) connection(peer *lease.Lease, subject []byte) ikeConnection {
	id := func(subject []byte) string { return "asn1dn:#" + hex.EncodeToString(subject) }
	return ikeConnection{
		Version:         2,
		LocalAddresses:  []string{t.own.Attrs.PublicIP.String()},
		RemoteAddresses: []string{peer.Attrs.PublicIP.String()},
		Proposals:       []string{"aes256-sha256-ecp256"},
		Encapsulate:     t.conf.UDPEncap,
		DeadPeerDelay:   "30s",
		SendCertificate: "always",
		Local: ikeAuth{
			Method: "pubkey", ID: id(t.identity.subject), Certificates: []string{string(t.identity.certificate)},
		},
		Remote: ikeAuth{Method: "pubkey", ID: id(subject), Authorities: t.anchors},
		Children: map[string]childTunnel{connectionName(peer): {
			LocalSubnets: []string{t.own.Subnet.String()}, RemoteSubnets: []string{peer.Subnet.String()},
			Proposals: []string{cmp.Or(t.conf.ESPProposal, "aes128gcm16-ecp256")}, ReqID: flannelReqID,
		}},
	}
}

// withoutWaiting is the timeout with which charon answers before it has done the work.
const withoutWaiting = -1

type keyRequest struct {
	Type string `vici:"type"`
	Data string `vici:"data"`
}

type unloadRequest struct {
	Name string `vici:"name"`
}

type initiateRequest struct {
	Child   string `vici:"child"`
	Timeout int    `vici:"timeout"`
}

type terminateRequest struct {
	Connection string `vici:"ike"`
	Force      bool   `vici:"force"`
	Timeout    int    `vici:"timeout"`
}
