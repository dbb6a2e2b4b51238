package launch

import (
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"

	"knarr/internal/node/enroll"
	"knarr/pkg/daemons/config"
)

func TestTheNodeKeepsItsName(t *testing.T) {
	hostname, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	hostname = strings.ToLower(hostname)
	for name, c := range map[string]struct {
		former, given, want, said string
		withID, cloned            bool
	}{
		"a new host":          {want: hostname},
		"the same name":       {former: hostname, want: hostname},
		"a renamed host":      {former: "old", want: "old", said: "stays the Node old"},
		"renamed, with an id": {former: "old-1d", withID: true, want: "old-1d", said: "stays the Node old-1d"},
		"pinned by the user":  {former: "old", given: "old", want: "old"},
		"renamed by the user": {former: "old", given: "new", want: "new", said: "volumes stay tied to old"},
		"a copy of the disk":  {former: "old", cloned: true, want: hostname, said: "volumes stay tied to old"},
	} {
		t.Run(name, func(t *testing.T) {
			node := config.Node{DataDir: t.TempDir()}
			node.AgentConfig = config.Agent{NodeConfigPath: t.TempDir(), NodeName: c.former, WithNodeID: c.withID}
			node.SetDefaults()
			agent := &node.AgentConfig
			errs := []error{
				os.WriteFile(agent.NodeConfigPath+"/id", []byte("1d"), 0o600),
				os.WriteFile(agent.NodeConfigPath+"/password", []byte("secret"), 0o600),
				enroll.RememberName(&node),
			}
			if c.cloned {
				errs = append(errs, os.RemoveAll(agent.NodeConfigPath))
			}
			agent.NodeName = c.given
			var log strings.Builder
			errs = append(errs, settleName(slog.New(slog.NewTextHandler(&log, nil)), &node))
			if err := errors.Join(errs...); err != nil {
				t.Fatal(err)
			}
			if agent.NodeName != c.want || !strings.Contains(log.String(), c.said) || c.said == "" && log.Len() > 0 {
				t.Errorf("got the name %s and the log %q, want %s and %q", agent.NodeName, &log, c.want, c.said)
			}
		})
	}
}
