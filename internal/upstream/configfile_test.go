package upstream

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestFlagsFillWhatAConfigFileLeavesOut(t *testing.T) {
	const filled = `{"client":{"path":"/a","qps":200},"kind":"K","list":["x","y"],"on":false}`
	for content, want := range map[string]string{
		"kind: K":                            filled,
		"\ufeffkind: K\r\nclient:\r\n":       filled,
		"kind: K\nclient: {path: ''}\nlist:": filled,
		"kind: K\nclient: {path: /b, qps: 0}\nlist: [z]\n'on': true": `{"client":{"path":"/b","qps":0},` +
			`"kind":"K","list":["z"],"on":true}`,
		"":                   "own.yaml: ",
		"kind: [":            "own.yaml: ",
		"kind: K\nclient: 3": "own.yaml: ",
	} {
		file := filepath.Join(t.TempDir(), "own.yaml")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		own := pflag.NewFlagSet("", pflag.ContinueOnError)
		config := own.String("config", "", "")
		own.String("path", "", "")
		own.String("unused", "default", "")
		own.Float32("qps", 0, "")
		own.Bool("on", true, "")
		own.StringSlice("list", nil, "")
		flags, err := parseFlags("daemon", map[string]*pflag.FlagSet{"": own},
			[]string{"--config=" + file, "--path=/a", "--qps=200", "--on=false", "--list=x,y"})
		if err != nil {
			t.Fatal(err)
		}
		release, err := fillConfig(flags, map[string]string{
			"path": "client.path", "qps": "client.qps", "on": "on", "list": "list", "unused": "unused",
		})
		got, _ := os.ReadFile(*config)
		if err == nil {
			release()
		} else {
			got = []byte(err.Error())
		}
		if !strings.Contains(string(got), want) {
			t.Errorf("%q gives %s, want %s", content, got, want)
		}
	}
}
