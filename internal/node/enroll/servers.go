package enroll

import (
	"context"
	"encoding/json"
	"net/http"

	"knarr/internal/protocol/join"
)

// FetchServerOffer asks for what a joining server needs first.
func (c *Client) FetchServerOffer(ctx context.Context) (offer join.ServerOffer, err error) {
	body, err := c.ask(ctx, http.MethodGet, join.ServerOfferPath, nil)
	if err == nil {
		err = json.Unmarshal(body, &offer)
	}
	return offer, err
}

// JoinEtcd has this server added as a learner, and returns the members.
func (c *Client) JoinEtcd(ctx context.Context, peerURL string) (string, error) {
	var answer join.MemberResponse
	body, err := json.Marshal(join.MemberRequest{PeerURL: peerURL})
	if err == nil {
		body, err = c.ask(ctx, http.MethodPost, join.MembersPath, body)
	}
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer.Members, err
}
