package etcd

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"go.uber.org/zap"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/store/datastore"
	"knarr/pkg/daemons/config"
)

func TestAMemberWithNoLogJoinsOnlyIfItHasNoDataToLose(t *testing.T) {
	const asked = "admission was asked for"
	refuse := func(context.Context, string) (string, error) { return "", retry.Permanent(errors.New(asked)) }
	for _, c := range []struct {
		hasDir, wasJoining bool
		want               string
	}{{false, false, asked}, {true, true, asked}, {true, false, "has lost its log"}} {
		control := &config.Control{}
		control.Datastore.Dir = t.TempDir()
		var err error
		if c.hasDir {
			err = os.MkdirAll(datastore.EtcdMemberDir(control), 0o700)
		}
		if c.wasJoining {
			err = errors.Join(err, os.WriteFile(joiningMarker(control), nil, 0o600))
		}
		if err != nil {
			t.Fatal(err)
		}
		member := Member{Zap: zap.NewNop(), Control: control, Name: "one", Address: netip.MustParseAddr("127.0.0.1")}
		_, err = member.start(t.Context(), refuse)
		if !strings.Contains(fmt.Sprint(err), c.want) ||
			atomicfile.Exists(datastore.EtcdMemberDir(control)) != c.hasDir ||
			atomicfile.Exists(joiningMarker(control)) != (c.want == asked) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
