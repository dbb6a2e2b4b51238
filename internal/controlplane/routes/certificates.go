package routes

import (
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/authentication/user"

	"knarr/internal/base/pki"
	"knarr/internal/controlplane/credentials"
	"knarr/internal/controlplane/nodenames"
	"knarr/internal/controlplane/servers"
	"knarr/internal/protocol/join"
)

// nodeControllersGroup may read what the pod network needs; see manifests/system.
const nodeControllersGroup = "knarr:node-controllers"

func nodeUser(name string) string { return join.NodeUserPrefix + name }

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
	keys, err := requestedKeys(asked)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	claim, granted := r.claim(w, request, caller)
	if !granted {
		return
	}
	signed, err := r.sign(identities(name, claim, hosts), keys)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply(w, join.CertificatesResponse{
		Certificates: signed,
		ServerCA:     string(r.authorities.Server.PEM),
		ClientCA:     string(r.authorities.Client.TrustedPEM()),
		Trust:        r.authorities.Trust,
	})
}

// claim ties the name to the caller, or answers why not.
func (r *Routes) claim(w http.ResponseWriter, request *http.Request, caller role) (claim types.UID, granted bool) {
	name, password := request.Header.Get(join.NodeNameHeader), request.Header.Get(join.NodePasswordHeader)
	if password == "" {
		http.Error(w, "the request has no node password", http.StatusBadRequest)
		return "", false
	}
	// The server's own node must get in, even if a restored database or a broken
	// webhook, whose pod may need that node, stands in the way.
	own := r.isOwnNode(name, caller)
	switch claim, err := r.names.Claim(request.Context(), name, password, own); {
	case err == nil || own:
		return claim, true
	case errors.Is(err, nodenames.ErrTaken):
		http.Error(w, fmt.Sprintf("the node name %s belongs to another host. Use --node-name or --with-node-id, "+
			"or if this host replaces that one, run `kubectl delete node %[1]s`", name), http.StatusForbidden)
	default:
		unavailable(w, err)
	}
	return "", false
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
		return slices.ContainsFunc(apiHosts, func(api string) bool {
			return canonicalHost(api) == host || canonicalHost(api) == "*."+parent
		})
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

// identities stamps each client certificate, so that it ends with the claim.
func identities(node string, claim types.UID, hosts []string) map[join.Certificate]pki.Identity {
	stamp := []string{nodenames.Stamp(node, claim)}
	// The controllers act as the node, so NodeRestriction limits their writes.
	controllerGroups := []string{user.NodesGroup, nodeControllersGroup}
	return map[join.Certificate]pki.Identity{
		join.ServingKubelet:   {Name: node, Hosts: hosts},
		join.ClientKubelet:    {Name: nodeUser(node), Units: stamp, Groups: []string{user.NodesGroup}},
		join.ClientKubeProxy:  {Name: user.KubeProxy, Units: stamp},
		join.ClientController: {Name: nodeUser(node), Units: stamp, Groups: controllerGroups},
	}
}

func requestedKeys(asked join.CertificatesRequest) (map[join.Certificate]crypto.PublicKey, error) {
	keys := map[join.Certificate]crypto.PublicKey{}
	for name, request := range asked.Requests {
		if _, known := identities("", "", nil)[name]; !known {
			return nil, fmt.Errorf("this server issues no certificate %q: upgrade servers before agents", name)
		}
		key, err := pki.RequestedKey(request)
		if err != nil {
			return nil, fmt.Errorf("signing request for %s: %w", name, err)
		}
		keys[name] = key
	}
	return keys, nil
}

func (r *Routes) sign(
	identities map[join.Certificate]pki.Identity, keys map[join.Certificate]crypto.PublicKey,
) (map[join.Certificate]string, error) {
	signed := map[join.Certificate]string{}
	for name, key := range keys {
		ca := r.authorities.Client
		if name == join.ServingKubelet {
			ca = r.authorities.Server
		}
		cert, err := ca.Sign(identities[name], key)
		if err != nil {
			return nil, fmt.Errorf("sign %s: %w", name, err)
		}
		signed[name] = string(cert)
	}
	return signed, nil
}
