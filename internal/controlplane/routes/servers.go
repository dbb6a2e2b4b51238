package routes

import (
	"encoding/json"
	"net/http"
	"net/url"

	"k8s.io/apimachinery/pkg/util/validation"

	"knarr/internal/base/retry"
	"knarr/internal/controlplane/servers"
	"knarr/internal/protocol/join"
	"knarr/internal/release/version"
	"knarr/internal/store/datastore"
	"knarr/internal/store/etcd"
	"knarr/internal/store/vault"
)

// forServers admits only the server's token, whatever certificate comes with it.
func (r *Routes) forServers(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		request.TLS = nil
		r.authenticated(func(w http.ResponseWriter, request *http.Request, caller role) {
			switch {
			case caller != serverRole:
				http.Error(w, "that token joins agents only: a server needs the one in server/token",
					http.StatusForbidden)
			case r.store.Kind == datastore.SQLite:
				http.Error(w, "it uses SQLite, which allows one server: "+
					"restart it with --cluster-init, which moves its cluster into etcd, "+
					"or join this host with knarr agent", http.StatusForbidden)
			default:
				handle(w, request)
			}
		})(w, request)
	}
}

func (r *Routes) serverOffer(w http.ResponseWriter, request *http.Request) {
	sealed, _, err := r.store.Get(request.Context(), vault.StoreKey)
	if err != nil {
		unavailable(w, err)
		return
	}
	reply(w, join.ServerOffer{Datastore: string(r.store.Kind), Version: version.Number(), Vault: sealed})
}

func (r *Routes) addMember(w http.ResponseWriter, request *http.Request) {
	var asked join.MemberRequest
	name, decodeErr := request.Header.Get(join.NodeNameHeader), json.NewDecoder(request.Body).Decode(&asked)
	peer, err := url.Parse(asked.PeerURL)
	if decodeErr != nil || err != nil || peer.Scheme != "https" ||
		len(validation.IsDNS1123Subdomain(name)) > 0 || r.store.Kind != datastore.EmbeddedEtcd {
		http.Error(w, "this is no request for a member of embedded etcd", http.StatusBadRequest)
		return
	}
	// As for an agent, so that even this server's own name is not given away.
	if _, granted := r.claim(w, request, agentRole); !granted {
		return
	}
	members, err := etcd.Members{Client: r.store.Client}.Admit(request.Context(), name, asked.PeerURL)
	if err == nil {
		err = servers.Expect(request.Context(), r.client, name, asked.PeerURL)
	}
	switch {
	case retry.IsPermanent(err):
		http.Error(w, err.Error(), http.StatusForbidden)
	case err != nil:
		unavailable(w, err)
	default:
		reply(w, join.MemberResponse{Members: members})
	}
}
