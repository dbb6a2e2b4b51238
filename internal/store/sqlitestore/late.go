package sqlitestore

import (
	"bytes"
	"strings"
	"time"

	"github.com/k3s-io/kine/pkg/server"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A late write is acknowledged before it is on disk. Only Events and heartbeats
// may be late, since a cluster loses nothing that matters if a crash undoes them.
const (
	renewalDelay  = 5 * time.Minute
	eventDelay    = 5 * time.Second
	maxLateWrites = 1000
	maxLateBytes  = 1 << 20
)

// UnstoredRevisions may have been seen past the table's last, and each start skips
// them. It may never be lowered, since an earlier version may have crashed.
const UnstoredRevisions = maxLateWrites + 2

// allowedDelay is how long a change may stay off the disk after it is acknowledged.
func allowedDelay(apiPrefix string, change *server.Event) time.Duration {
	path, ofAPI := strings.CutPrefix(change.KV.Key, apiPrefix)
	switch resource, _, _ := strings.Cut(path, "/"); {
	case !ofAPI:
		return 0
	case resource == "events":
		return eventDelay
	case change.Create || change.Delete:
		return 0
	// The apiserver's heartbeats, which it writes anew at each start.
	case resource == "masterleases" || resource == "peerserverleases":
		return renewalDelay
	case resource == "leases" && onlyRenewed(change.PrevKV.Value, change.KV.Value):
		return renewalDelay
	}
	return 0
}

func onlyRenewed(before, after []byte) bool {
	timeless := withoutRenewal(before)
	return timeless != nil && bytes.Equal(timeless, withoutRenewal(after))
}

// withoutRenewal is nil for a value that is no Lease in protobuf, such as an encrypted one.
func withoutRenewal(stored []byte) []byte {
	var envelope runtime.Unknown
	var lease coordinationv1.Lease
	content, isProtobuf := bytes.CutPrefix(stored, []byte("k8s\x00"))
	if !isProtobuf || envelope.Unmarshal(content) != nil || lease.Unmarshal(envelope.Raw) != nil {
		return nil
	}
	lease.Spec.RenewTime = nil
	for i := range lease.ManagedFields {
		lease.ManagedFields[i].Time = nil
	}
	encoded, _ := lease.Marshal()
	return encoded
}
