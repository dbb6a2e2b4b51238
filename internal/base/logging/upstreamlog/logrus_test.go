package upstreamlog

import (
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
)

func TestAFailedWriteDoesNotShowItsValue(t *testing.T) {
	put := &etcdserverpb.PutRequest{Key: []byte("/registry/secrets/a"), Value: []byte("k8s\x00\" hush \\\" hush\\")}
	got := withoutStoredValues(fmt.Sprintf("error in put %s: %v", put, "disk is full"))
	if strings.Contains(got, "hush") || !strings.Contains(got, "/registry/secrets/a") ||
		!strings.HasSuffix(got, "disk is full") {
		t.Errorf("got %s", got)
	}
}
