package encryption

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"knarr/internal/store/datastore"
	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

// oneWriter is a datastore in memory that accepts every write.
type oneWriter struct {
	pb.KVClient
	values map[string][]byte
}

func (w oneWriter) Range(_ context.Context, r *pb.RangeRequest, _ ...grpc.CallOption) (*pb.RangeResponse, error) {
	found := &pb.RangeResponse{Header: &pb.ResponseHeader{Revision: 1}}
	for key, value := range w.values {
		if key == string(r.Key) || key > string(r.Key) && key < string(r.RangeEnd) {
			found.Kvs = append(found.Kvs, &mvccpb.KeyValue{Key: []byte(key), Value: value, ModRevision: 1})
		}
	}
	return found, nil
}

func (w oneWriter) Txn(_ context.Context, r *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	put := r.Success[0].GetRequestPut()
	w.values[string(put.Key)] = put.Value
	return &pb.TxnResponse{Succeeded: true}, nil
}

// newVault holds the state, beside the Secret default/a as it is stored under the named key.
func newVault(t *testing.T, state vault.Encryption, secretKey string) vault.Vault {
	t.Helper()
	key := vault.NewKey()
	// With a wrapped key in place, sealing needs no token and no time.
	sealed, err := vault.Sealed{Key: []byte("wrapped")}.With(key, vault.State{Encryption: state})
	if err != nil {
		t.Fatal(err)
	}
	store := oneWriter{values: map[string][]byte{
		vault.StoreKey: sealed, "/registry/configmaps/default/b": []byte("plain"),
		"/registry/secrets/default/a": []byte("k8s:enc:secretbox:v1:" + secretKey + ":sealed"),
	}}
	client := &clientv3.Client{KV: clientv3.NewKVFromKVClient(store, nil)}
	return vault.Vault{Store: datastore.Using(&config.Control{ClusterInit: true}, client), Key: key}
}

func TestAdvance(t *testing.T) {
	const prepare, rotate, reencrypt = vault.StagePrepare, vault.StageRotate, vault.StageReencrypt
	for _, c := range []struct {
		name      string
		seen      vault.Stage
		secretKey string
		// lagging adds a server that has loaded nothing, and overtaken a key that advance has not seen.
		lagging, overtaken bool
		want, problem      string
		rewritten          bool
	}{
		{name: "prepared", seen: prepare, want: "rotate c b a"},
		{name: "rotated", seen: rotate, want: "reencrypt_active c b a"},
		{name: "encrypted again", seen: reencrypt, secretKey: "c", want: "reencrypt_finished c b"},
		{name: "finished", seen: vault.StageFinished, lagging: true, want: "reencrypt_finished c b a"},
		{name: "a server lags", seen: prepare, lagging: true, want: "prepare c b a", problem: "two must load it"},
		{name: "another rotation has started", seen: prepare, overtaken: true, want: "prepare d c b a"},
		{
			name: "a Secret has an old key", seen: reencrypt, secretKey: "a",
			want: "reencrypt_active c b a", problem: "are being checked", rewritten: true,
		},
	} {
		seen, servers := at(c.seen, "c", "b", "a"), []string{"one"}
		seen.Loaded = map[string]string{"one": hash(seen)}
		if c.lagging {
			servers = append(servers, "two")
		}
		stored := seen
		if c.overtaken {
			stored = at(prepare, "d", "c", "b", "a")
		}
		client := fake.NewSimpleClientset(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a"}})
		r := Rotator{
			Log: slog.New(slog.DiscardHandler), Vault: newVault(t, stored, c.secretKey), Client: client,
			Servers: func() []string { return servers },
		}
		err := r.advance(t.Context(), seen)
		if (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%s: got the error %v", c.name, err)
		}
		state, err := r.Vault.Read(t.Context())
		got := string(state.Encryption.Stage)
		for _, key := range state.Encryption.Keys {
			got += " " + key.Name
		}
		var verbs []string
		for _, action := range client.Actions() {
			verbs = append(verbs, action.GetVerb())
		}
		if err != nil || got != c.want || slices.Contains(verbs, "update") != c.rewritten {
			t.Errorf("%s: got %q, %v after %v; want %q", c.name, got, err, verbs, c.want)
		}
	}
}
