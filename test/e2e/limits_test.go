//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"knarr/test/lab"
)

// aliasBomb is a few lines that stand for a billion values. The last is the anchor a9.
func aliasBomb(indent string) string {
	text := indent + "- &a0 xxxxxxxx\n"
	for level := 1; level <= 9; level++ {
		text += fmt.Sprintf("%s- &a%d [%s]\n", indent, level, strings.Repeat(fmt.Sprintf("*a%d,", level-1), 10))
	}
	return text
}

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// TestInputPastALimitIsRefused has inputs that no host could hold, or read to the end in the test's time.
func TestInputPastALimitIsRefused(t *testing.T) {
	t.Parallel()
	const (
		terabyte, endless = "truncate -s 1T $0", "ln -s /dev/zero $0"
		config            = "knarr server --config $0"
		token             = "knarr agent --server https://" + lab.GatewayIP + " --token-file $0"
		registries        = "knarr server --private-registry $0"
		manifest          = "knarr addon check $0"
		object            = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n"
	)
	deep := strings.Repeat("[", 500_000)
	host := lab.New(t).Host("small")
	host.LimitMemory(256)
	for i, c := range []struct{ command, maker, content, wanted string }{
		{config, terabyte, "", "limit of 1048576 bytes"},
		{config, endless, "", "file"},
		{config, "", "tls-san:\n" + aliasBomb(""), "list"},
		{config, "", "tls-san: " + deep, "depth"},
		{config, "", numbered("key%d: 1\n", 50_000), "1000"},
		{token, terabyte, "", "limit of 65536 bytes"},
		{token, endless, "", "file"},
		{registries, terabyte, "", "limit of 1048576 bytes"},
		{registries, "", "mirrors:\n  a:\n    endpoint:\n" + aliasBomb("    "), "list"},
		{registries, "", "mirrors: " + deep, "depth"},
		{registries, "", "mirrors:\n" + numbered("  a%d:\n", 50_000), "1000"},
		{manifest, terabyte, "", "64 MiB"},
		{manifest, endless, "", "file"},
		{manifest, "", object + aliasBomb(""), "16 MiB"},
		{manifest, "", object + "  a: " + deep, "deep"},
		{manifest, "", object + "  a: [" + strings.Repeat("0,", 20_000_000) + "]", "3 MiB"},
		{manifest, "", numbered("---\n{apiVersion: v1, kind: Secret, metadata: {name: a%d}}\n", 500_000), "5000"},
		{"knarr snapshot restore $0", terabyte, "", "not a knarr snapshot"},
		{"knarr snapshot restore $0", endless, "", "not a knarr snapshot"},
	} {
		path := fmt.Sprintf("/opt/input%d.yaml", i)
		if c.maker == "" {
			host.WriteFile(path, c.content)
		}
		result := host.TryRun("sh", "-c", c.maker+"\n"+c.command, path)
		if output := result.Output(); result.Code != 1 || missing(output, path, c.wanted) != nil || len(output) > 10_000 {
			t.Errorf("%s with %.40q: exit code %d, want 1 with the file and %q in:\n%.500s", c.command,
				c.maker+c.content, result.Code, c.wanted, output)
		}
	}
	assertEqual(t, "kills for lack of memory", host.OOMKills(), 0)
}
