package join

// Routes for servers that join, which need the server's token.
const (
	ServerOfferPath = "/v1-knarr/server-bootstrap"
	MembersPath     = "/v1-knarr/members"
)

// ServerOffer is what a server needs before it has a datastore.
type ServerOffer struct {
	Datastore string `json:"datastore"`
	Version   string `json:"version"`
	// Vault is sealed, as in the datastore.
	Vault []byte `json:"vault"`
}

// MemberRequest asks for an etcd learner with the name of the calling node.
type MemberRequest struct {
	PeerURL string `json:"peerURL"`
}

// MemberResponse has the value for etcd's initial-cluster.
type MemberResponse struct {
	Members string `json:"members"`
}
