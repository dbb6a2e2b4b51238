package routes

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"knarr/internal/controlplane/credentials"
	"knarr/internal/join"
	"knarr/internal/pki"
)

// nodeControllersGroup may read what flannel needs; see manifests/system.
const nodeControllersGroup = "knarr:node-controllers"

func (r *Routes) certificates(w http.ResponseWriter, request *http.Request, caller role) {
	var asked join.CertificatesRequest
	if err := json.NewDecoder(request.Body).Decode(&asked); err != nil {
		http.Error(w, "unreadable request: "+err.Error(), http.StatusBadRequest)
		return
	}
	hosts, err := r.servingHosts(asked, caller)
	if err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	signed, err := r.sign(asked, hosts)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply(w, join.CertificatesResponse{
		Certificates: signed,
		ServerCA:     string(r.authorities.Server.PEM),
		ClientCA:     string(r.authorities.Client.SignerPEM()),
	})
}

// servingHosts decides what a kubelet may answer to. One CA signs for kubelets
// and the API, so an agent must not get any of the API's names.
func (r *Routes) servingHosts(asked join.CertificatesRequest, caller role) ([]string, error) {
	if problems := validation.IsDNS1123Subdomain(asked.NodeName); len(problems) > 0 {
		return nil, fmt.Errorf("the node name %q is not valid (%s): set --node-name", asked.NodeName, problems[0])
	}
	hosts := []string{canonicalHost(asked.NodeName)}
	for _, address := range asked.Addresses {
		if address.IsValid() {
			hosts = append(hosts, canonicalHost(address.String()))
		}
	}
	if caller == serverRole {
		return hosts, nil
	}
	apiHosts := credentials.APIHosts(r.control)
	isAPIHost := func(host string) bool {
		return slices.ContainsFunc(apiHosts, func(api string) bool { return canonicalHost(api) == host })
	}
	if isAPIHost(hosts[0]) {
		return nil, fmt.Errorf("the node name %q is a name of the server: set --node-name", asked.NodeName)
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

func (r *Routes) sign(asked join.CertificatesRequest, hosts []string) (map[join.Certificate]string, error) {
	user := "system:node:" + asked.NodeName
	// The controllers act as the node, so NodeRestriction limits their writes.
	identities := map[join.Certificate]pki.Identity{
		join.ServingKubelet:   {Name: asked.NodeName, Hosts: hosts},
		join.ClientKubelet:    {Name: user, Groups: []string{"system:nodes"}},
		join.ClientKubeProxy:  {Name: "system:kube-proxy"},
		join.ClientController: {Name: user, Groups: []string{"system:nodes", nodeControllersGroup}},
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
