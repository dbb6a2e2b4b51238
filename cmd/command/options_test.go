package command

import (
	"maps"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"knarr/internal/options"
)

func TestOverridesGoByAnyOfTheirNames(t *testing.T) {
	names := []string{"etcd-snapshot-dir", "etcd-s3", "token"}
	for line, want := range map[string]options.Flags{
		"":                                 {},
		"--dir /a --s3 -t b":               {"etcd-snapshot-dir": "/a", "etcd-s3": "true", "token": "b"},
		"--snapshot-dir /a":                {"etcd-snapshot-dir": "/a"},
		"--etcd-snapshot-dir= --etcd-s3=0": {"etcd-snapshot-dir": "", "etcd-s3": "false"},
	} {
		var got options.Flags
		app := &cli.App{Flags: OverrideFlags(names...), Action: func(c *cli.Context) error {
			got = GivenFlags(c, names...)
			return nil
		}}
		if err := app.Run(strings.Fields("knarr " + line)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q: got %v, %v; want %v", line, got, err, want)
		}
	}
}
