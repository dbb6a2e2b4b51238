package command

import (
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestFlagsFirst(t *testing.T) {
	commands := []*cli.Command{
		{Name: "raw", SkipFlagParsing: true},
		{Name: "addon", Subcommands: []*cli.Command{
			{Name: "wait", Flags: []cli.Flag{OutputFlag(), &cli.BoolFlag{Name: "force"}}},
		}},
	}
	for given, want := range map[string]string{
		"k addon wait a -o json b --force": "k addon wait -o json --force -- a b",
		"k addon wait a --output=json":     "k addon wait --output=json -- a",
		"k addon wait a -- -o":             "k addon wait -- a -o",
		"k addon wait a -o":                "k addon wait -o",
		"k addon wait -h":                  "k addon wait -h",
		"k addon other a -o":               "k addon other a -o",
		"k raw a -o":                       "k raw a -o",
	} {
		if got := strings.Join(FlagsFirst(commands, strings.Fields(given)), " "); got != want {
			t.Errorf("%q became %q, want %q", given, got, want)
		}
	}
}
