package routes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"knarr/internal/controlplane/credentials"
	"knarr/internal/controlplane/nodenames"
	"knarr/internal/controlplane/servers"
	"knarr/internal/join"
	"knarr/internal/pki"
)

const (
	nodesGroup = "system:nodes"
	// nodeControllersGroup may read what the pod network needs; see manifests/system.
	nodeControllersGroup = "knarr:node-controllers"
)

func nodeUser(name string) string { return "system:node:" + name }

func (r *Routes) certificates(w http.ResponseWriter, request *http.Request, caller role) {
	var asked join.CertificatesRequest
	if err := json.NewDecoder(request.Body).Decode(&asked); err != nil {
		http.Error(w, "unreadable request: "+err.Error(), http.StatusBadRequest)
		return
	}
	name := request.Header.Get(join.NodeNameHeader)
	apiHosts, err := r.apiHosts(request.Context())
	if err != nil && !r.isOwnNode(name, caller) {
		unavailable(w, err)
		return
	}
	hosts, err := r.servingHosts(name, asked.Addresses, apiHosts, caller)
	if err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	signed, err := r.sign(name, asked, hosts)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if !r.claim(w, request, caller) {
		return
	}
	reply(w, join.CertificatesResponse{
		Certificates: signed,
		ServerCA:     string(r.authorities.Server.PEM),
		ClientCA:     string(r.authorities.Client.SignerPEM()),
	})
}

// claim ties the name to the caller, or answers why not.
func (r *Routes) claim(w http.ResponseWriter, request *http.Request, caller role) bool {
	name, password := request.Header.Get(join.NodeNameHeader), request.Header.Get(join.NodePasswordHeader)
	if password == "" {
		http.Error(w, "the request has no node password", http.StatusBadRequest)
		return false
	}
	// The server's own node must get in, even if a restored database or a broken
	// webhook, whose pod may need that node, stands in the way.
	own := r.isOwnNode(name, caller)
	switch err := r.names.Claim(request.Context(), name, password, own); {
	case err == nil || own:
		return true
	case errors.Is(err, nodenames.ErrTaken):
		http.Error(w, fmt.Sprintf("the node name %s belongs to another host. Use --node-name or --with-node-id, "+
			"or if this host replaces that one, run `kubectl delete node %[1]s`", name), http.StatusForbidden)
	default:
		unavailable(w, err)
	}
	return false
}

func (r *Routes) isOwnNode(name string, caller role) bool {
	return caller == serverRole && name == r.ownNode
}

// apiHosts lists the names and addresses of every server's API.
func (r *Routes) apiHosts(ctx context.Context) ([]string, error) {
	hosts := credentials.APIHosts(r.control)
	if r.control.NoLeaderElect {
		return hosts, nil
	}
	all, err := servers.List(ctx, r.client)
	for _, server := range all {
		hosts = append(hosts, server.Hosts...)
	}
	return hosts, err
}

// servingHosts decides what a kubelet may answer to. One CA signs for kubelets
// and the API, so an agent must not get any of the API's names.
func (r *Routes) servingHosts(name string, addresses []netip.Addr, apiHosts []string, caller role) ([]string, error) {
	if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
		return nil, fmt.Errorf("the node name %q is not valid (%s): set --node-name", name, problems[0])
	}
	hosts := []string{canonicalHost(name)}
	for _, address := range addresses {
		if address.IsValid() {
			hosts = append(hosts, canonicalHost(address.String()))
		}
	}
	if r.isOwnNode(name, caller) {
		return hosts, nil
	}
	isAPIHost := func(host string) bool {
		_, parent, _ := strings.Cut(host, ".")
		return slices.ContainsFunc(apiHosts, func(api string) bool { return canonicalHost(api) == host || canonicalHost(api) == "*."+parent })
	}
	// Pods trust this CA, and the cluster's DNS serves nodes' names.
	for _, zone := range []string{".svc", ".svc." + r.control.ClusterDomain, ".pod." + r.control.ClusterDomain} {
		if strings.HasSuffix(name, zone) {
			return nil, fmt.Errorf("the node name %q is in the cluster's own DNS zone: set --node-name", name)
		}
	}
	if isAPIHost(hosts[0]) {
		return nil, fmt.Errorf("the node name %q belongs to the server: use --node-name or --with-node-id", name)
	}
	return slices.DeleteFunc(hosts, isAPIHost), nil
}

// canonicalHost spells a host as a certificate would hold it.
func canonicalHost(host string) string {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().WithZone("").String()
	}
	return strings.ToLower(host)
}

func (r *Routes) sign(node string, asked join.CertificatesRequest, hosts []string) (map[join.Certificate]string, error) {
	user := nodeUser(node)
	// The controllers act as the node, so NodeRestriction limits their writes.
	identities := map[join.Certificate]pki.Identity{
		join.ServingKubelet:   {Name: node, Hosts: hosts},
		join.ClientKubelet:    {Name: user, Groups: []string{nodesGroup}},
		join.ClientKubeProxy:  {Name: "system:kube-proxy"},
		join.ClientController: {Name: user, Groups: []string{nodesGroup, nodeControllersGroup}},
	}
	signed := map[join.Certificate]string{}
	for name, request := range asked.Requests {
		identity, known := identities[name]
		if !known {
			return nil, fmt.Errorf("this server issues no certificate %q: upgrade servers before agents", name)
		}
		key, err := pki.RequestedKey(request)
		if err != nil {
			return nil, fmt.Errorf("signing request for %s: %w", name, err)
		}
		ca := r.authorities.Client
		if name == join.ServingKubelet {
			ca = r.authorities.Server
		}
		cert, err := ca.Sign(identity, key)
		if err != nil {
			return nil, fmt.Errorf("sign %s: %w", name, err)
		}
		signed[name] = string(cert)
	}
	return signed, nil
}
