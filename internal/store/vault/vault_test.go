package vault

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"knarr/internal/store/datastore"
)

// oneKey is a datastore that has only the vault, and counts its writes in the revision.
type oneKey struct {
	pb.KVClient
	value    []byte
	revision int64
}

func (k *oneKey) Range(context.Context, *pb.RangeRequest, ...grpc.CallOption) (*pb.RangeResponse, error) {
	return &pb.RangeResponse{Kvs: []*mvccpb.KeyValue{{Value: k.value, ModRevision: k.revision}}}, nil
}

func (k *oneKey) Txn(_ context.Context, r *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	unchanged := r.Compare[0].GetModRevision() == k.revision
	if unchanged {
		k.value, k.revision = r.Success[0].GetRequestPut().Value, k.revision+1
	}
	return &pb.TxnResponse{Succeeded: unchanged}, nil
}

func newVault(t *testing.T) (Vault, *oneKey) {
	key := NewKey()
	store := &oneKey{value: sealedState(t, key, State{Token: "first"}), revision: 1}
	return Vault{&datastore.Store{Client: &clientv3.Client{KV: clientv3.NewKVFromKVClient(store, nil)}}, key}, store
}

func TestUpdateWritesOnlyAChangeThatSucceeds(t *testing.T) {
	for _, c := range []struct {
		name, psk string
		failure   error
		want      string
		revision  int64
	}{
		{"a change", "new", nil, "new", 2},
		{"no change", "", nil, "", 1},
		{"a failure", "new", errors.New("refused"), "", 1},
	} {
		v, store := newVault(t)
		_, err := v.Update(t.Context(), func(state *State) error {
			state.IPSECPSK = c.psk
			return c.failure
		})
		state, _ := v.Read(t.Context())
		if !errors.Is(err, c.failure) || state.IPSECPSK != c.want || store.revision != c.revision {
			t.Errorf("%s: got %q at revision %d, %v", c.name, state.IPSECPSK, store.revision, err)
		}
		if sealed, _ := Parse(store.value); string(sealed.Key) != "wrapped" {
			t.Errorf("%s: the key was wrapped again under the same token", c.name)
		}
	}
}

func TestUpdateStartsOverAfterAnotherServersWrite(t *testing.T) {
	v, store := newVault(t)
	_, err := v.Update(t.Context(), func(state *State) error {
		if store.revision == 1 {
			store.value, store.revision = sealedState(t, v.Key, State{FormerTokens: []string{"theirs"}}), 2
		}
		state.FormerTokens = append(state.FormerTokens, "ours")
		return nil
	})
	if state, _ := v.Read(t.Context()); err != nil || !slices.Equal(state.FormerTokens, []string{"theirs", "ours"}) {
		t.Errorf("got %v, %v", state.FormerTokens, err)
	}
}

func TestANewTokenUnlocksTheSameKeyAndTheOldOneDoesNot(t *testing.T) {
	v, store := newVault(t)
	_, err := v.Update(t.Context(), func(state *State) error {
		state.Token = "second"
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	sealed, _ := Parse(store.value)
	if key, err := sealed.Unlock("second"); err != nil || !bytes.Equal(key, v.Key) {
		t.Errorf("the new token gives %x, %v", key, err)
	}
	if _, err := sealed.Unlock("first"); !errors.Is(err, ErrWrongKey) {
		t.Errorf("the old token gives %v", err)
	}
}
