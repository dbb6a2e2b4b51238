package adapt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"knarr/internal/addon/source"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

func TestAComposeProjectIsAdapted(t *testing.T) {
	const (
		project = `
services:
  web: {image: nginx, depends_on: [my_db]}
  my_db: {image: postgres, volumes: ["data:/data"]}
volumes: {data: {}}
`
		shared  = "x-knarr: {strategy: shared-namespace}"
		refused = "could get their volumes"
	)
	for _, test := range []struct{ name, spec, extra, want string }{
		{"default", "namespace: apps", "", refused},
		{"team", "directory: team, namespace: apps", "", refused},
		{"team", "directory: team, namespace: apps", shared, `"name":"team-shop-data","namespace":"apps"`},
		{"team.shop.compose", "namespace: apps", "", `"name":"data","namespace":"apps"`},
		{"default", "proxy: {httpProxy: 'http://p'}", "", `"name":"NO_PROXY","value":"my-db,my_db,web"`},
		{"default", "registryRewrites: [{from: docker.io, to: a.test}]", "", `"reference":"a.test/library/postgres"`},
	} {
		root := t.TempDir()
		path := filepath.Join(root, "team/shop/compose.yaml")
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(project+test.extra), 0o600))
		if err != nil {
			t.Fatal(err)
		}
		file := source.Scan(root, nil).Files["team.shop.compose"]
		configs := Configs{Present: []*knarrv1.AddonConfig{configOf(t, test.name, test.spec)}}
		settings, _ := configs.For(NewSubject(file.Name, root, path))
		result, err := Site{Root: root}.Adapt(t.Context(), settings, file)
		got := fmt.Sprint(file.Err, err)
		for _, adapted := range result.File.Objects {
			got += string(adapted.JSON)
		}
		if !strings.Contains(got, test.want) || (err != nil) != (test.want == refused) {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
