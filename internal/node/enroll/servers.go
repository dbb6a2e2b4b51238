package enroll

import (
	"context"

	"knarr/internal/protocol/join"
)

// FetchServerOffer asks for what a joining server needs first.
func (c *Client) FetchServerOffer(ctx context.Context) (join.ServerOffer, error) {
	var offer join.ServerOffer
	err := c.call(ctx, join.ServerOfferPath, nil, &offer)
	return offer, err
}

// JoinEtcd has this server added as a learner, and returns the members.
func (c *Client) JoinEtcd(ctx context.Context, peerURL string) (string, error) {
	var answer join.MemberResponse
	err := c.call(ctx, join.MembersPath, join.MemberRequest{PeerURL: peerURL}, &answer)
	return answer.Members, err
}
