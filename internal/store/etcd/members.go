package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"knarr/internal/base/retry"
	"knarr/pkg/daemons/config"
)

const (
	changeTimeout = 10 * time.Second
	reachTimeout  = 2 * time.Second
)

// Members changes the membership, through this server's member.
type Members struct{ Client *clientv3.Client }

// Admit is the serving side of an Admission. Asking again is harmless.
func (m Members) Admit(ctx context.Context, name, peerURL string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	list, err := m.Client.MemberList(ctx)
	if err != nil {
		return "", err
	}
	members, known := list.Members, false
	for _, member := range members {
		there := slices.Contains(member.PeerURLs, peerURL)
		known = known || there
		if member.Name != "" && (there || member.Name == name) {
			return "", retry.Permanent(fmt.Errorf("etcd has the member %s at %s already. "+
				"If this host replaces it, run `kubectl delete node %[1]s` first", member.Name, member.PeerURLs[0]))
		}
	}
	if !known {
		added, err := m.Client.MemberAddAsLearner(ctx, []string{peerURL})
		if err != nil {
			return "", err
		}
		members = added.Members
	}
	var entries []string
	for _, member := range members {
		if member.PeerURLs[0] == peerURL {
			member.Name = name
		}
		entries = append(entries, cmp.Or(member.Name, fmt.Sprintf("%x", member.ID))+"="+member.PeerURLs[0])
	}
	return strings.Join(entries, ","), nil
}

// Remove takes a server's member out, if it has one. One that never started has no name.
func (m Members) Remove(ctx context.Context, control *config.Control, name, peerURL string) error {
	all, err := m.Survey(ctx, control)
	i := slices.IndexFunc(all, func(s Standing) bool {
		return s.Name == name || s.Name == s.PeerURL && s.PeerURL == peerURL
	})
	if i < 0 {
		return err
	}
	// etcd's own check goes by connections, and can count on a member that has just stopped.
	if !hasQuorum(slices.Concat(all[:i], all[i+1:])) {
		return errCostsQuorum
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	_, err = m.Client.MemberRemove(ctx, all[i].id)
	refusal := rpctypes.Error(err)
	if errors.Is(refusal, rpctypes.ErrUnhealthy) || errors.Is(refusal, rpctypes.ErrMemberNotEnoughStarted) {
		return errCostsQuorum
	}
	return err
}

var errCostsQuorum = errors.New("removing its etcd member now would cost quorum")

// hasQuorum reports whether more than half of the voting members are reachable.
func hasQuorum(members []Standing) bool {
	var voters, reachable int
	for _, member := range members {
		if member.Learner {
			continue
		}
		voters++
		if member.Reachable {
			reachable++
		}
	}
	return reachable > voters/2
}

// Standing is one member's status, as seen from this host.
type Standing struct {
	id                 uint64
	Name, PeerURL      string
	Learner, Reachable bool
}

// Survey lists the members by name, and probes each. It needs no quorum.
func (m Members) Survey(ctx context.Context, control *config.Control) ([]Standing, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*reachTimeout)
	defer cancel()
	list, err := m.Client.MemberList(ctx, clientv3.WithSerializable())
	if err != nil {
		return nil, err
	}
	trust, err := peerTLS(control).ClientConfig()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}
	client := &http.Client{Timeout: reachTimeout, Transport: transport}
	all := make([]Standing, len(list.Members))
	var asking sync.WaitGroup
	for i, member := range list.Members {
		peerURL := member.PeerURLs[0]
		all[i] = Standing{id: member.ID, Name: cmp.Or(member.Name, peerURL), PeerURL: peerURL, Learner: member.IsLearner}
		asking.Go(func() {
			if answer, err := client.Get(peerURL + "/version"); err == nil {
				all[i].Reachable = answer.Body.Close() == nil
			}
		})
	}
	asking.Wait()
	slices.SortFunc(all, func(a, b Standing) int { return cmp.Compare(a.Name, b.Name) })
	return all, nil
}
