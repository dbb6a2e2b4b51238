package etcd

import (
	"context"
	"fmt"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"knarr/internal/base/retry"
)

type memberList struct {
	clientv3.Cluster
	members []*pb.Member
}

func (l *memberList) MemberList(context.Context, ...clientv3.OpOption) (*clientv3.MemberListResponse, error) {
	return &clientv3.MemberListResponse{Members: l.members}, nil
}

func (l *memberList) MemberAddAsLearner(_ context.Context, peerURLs []string) (*clientv3.MemberAddResponse, error) {
	l.members = append(l.members, &pb.Member{PeerURLs: peerURLs, IsLearner: true})
	return &clientv3.MemberAddResponse{Members: l.members}, nil
}

func TestAdmit(t *testing.T) {
	const refusal = "run `kubectl delete node one` first"
	for _, c := range []struct {
		name, peerURL, want string
		members             int
	}{
		{"three", "https://c", "one=https://a,ff=https://b,three=https://c", 3},
		// It was admitted before, and has not started.
		{"two", "https://b", "one=https://a,two=https://b", 2},
		{"one", "https://c", refusal, 2},
		{"three", "https://a", refusal, 2},
	} {
		list := &memberList{members: []*pb.Member{
			{ID: 1, Name: "one", PeerURLs: []string{"https://a"}}, {ID: 0xff, PeerURLs: []string{"https://b"}},
		}}
		got, err := Members{&clientv3.Client{Cluster: list}}.Admit(t.Context(), c.name, c.peerURL)
		if retry.IsPermanent(err) && strings.Contains(fmt.Sprint(err), refusal) {
			got = refusal
		}
		if got != c.want || len(list.members) != c.members {
			t.Errorf("%+v: got %q, %v, with %d members", c, got, err, len(list.members))
		}
	}
}

func TestHasQuorum(t *testing.T) {
	up, down := Standing{Reachable: true}, Standing{}
	learnerUp, learnerDown := Standing{Learner: true, Reachable: true}, Standing{Learner: true}
	for _, c := range []struct {
		members []Standing
		want    bool
	}{
		{nil, false},
		{[]Standing{up}, true},
		{[]Standing{up, down}, false},
		{[]Standing{up, up, down}, true},
		{[]Standing{up, up, down, down}, false},
		{[]Standing{up, down, learnerUp}, false},
		{[]Standing{up, learnerDown}, true},
	} {
		if got := hasQuorum(c.members); got != c.want {
			t.Errorf("%+v: got %t", c.members, got)
		}
	}
}
