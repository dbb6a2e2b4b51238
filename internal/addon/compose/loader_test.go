package compose

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/schema"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.yaml.in/yaml/v3"
)

// compareWithLoader holds the reader to compose-go's own loader, which only tests link.
func compareWithLoader(t *testing.T, source Source) {
	t.Helper()
	r := newReader(source)
	got := r.readProject()
	if r.stopped != nil || len(r.faults) > 0 {
		t.Fatal(r.stopped, r.faults)
	}
	want, err := loader.LoadWithContext(t.Context(), types.ConfigDetails{
		WorkingDir: filepath.Dir(source.Paths[0]), ConfigFiles: types.ToConfigFiles(source.Paths),
		Environment: maps.Clone(got.top.scope.variables),
	}, func(o *loader.Options) {
		o.SetProjectName("shop", true)
		o.SkipResolveEnvironment, o.SkipNormalization, o.SkipDefaultValues, o.SkipConsistencyCheck = true, true, true, true
	})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, len(got.services), len(want.Services))
	for _, s := range got.services {
		if s.entry.fields["networks"] == nil {
			s.Networks = nil
		}
		difference := cmp.Diff(want.Services[s.Name], s.ServiceConfig, cmpopts.EquateEmpty(),
			cmpopts.IgnoreTypes(types.Extensions{}), cmpopts.IgnoreFields(types.ServicePortConfig{}, "Mode"),
			cmpopts.IgnoreFields(types.LoggingConfig{}, "Options"))
		if difference != "" {
			t.Errorf("%s differs (-compose-go +knarr):\n%s", s.Name, difference)
		}
	}
}

func TestReadsAsComposeGoDoes(t *testing.T) {
	compareWithLoader(t, folder{
		".env": "TAG=1\nCOUNT=2\nYES=true",
		"compose.yaml": `
include: [part/compose.yaml]
x-a: &a {restart: always, user: "1", environment: {A: a, OCTAL: 022, FLOAT: 1.10, BOOL: True, WORD: no}}
x-b: &b {user: "2", tty: "${YES}"}
services:
  web:
    user: "3"
    <<: [*a, *b]
    image: app:${TAG}${MISSING:+x}
    command: sh -c "echo $$A"
    ports: ["80:80", "127.0.0.1:1-2:3-4/udp", {target: 5, published: 6}]
    volumes: [./a:/a:ro, data:/data, /anonymous]
    cap_add: [A]
    dns: 192.0.2.1
    labels: [a=b]
    depends_on: [db]
    deploy: {replicas: "${COUNT}", resources: {limits: {cpus: "0.5", memory: 1G}}}
    healthcheck: {test: ok, interval: 1m30s, retries: 2}
  worker:
    extends: web
    ports: !reset []
    environment: [B=b]
  tool:
    extends: {file: part/base.yaml, service: upper}
volumes: {data: }`,
		"override.yaml": `
services:
  web:
    command: [other]
    ports: ["80:80", "81:81"]
    volumes: [./b:/a]
    cap_add: !override [B]
    dns: [192.0.2.2]
    labels: {c: d}
    environment: {A: !reset null, C: c}
    depends_on: {db: {condition: service_healthy}}`,
		"part/.env":         "TAG=2\nOWN=3",
		"part/compose.yaml": "services: {db: {image: 'db:${TAG}.${OWN}', env_file: db.env, volumes: [./db:/db]}}",
		"part/base.yaml":    "services: {lower: {image: a, volumes: [./c:/c]}, upper: {extends: lower, cpus: 1}}",
	}.source(t))
}

// A key that the specification lacks would be accepted here and refused by Docker.
func TestKnownKeysAreInTheSpecification(t *testing.T) {
	var specification yaml.Node
	if err := yaml.Unmarshal([]byte(schema.Schema), &specification); err != nil {
		t.Fatal(err)
	}
	words := []string{"*", "[]"}
	for nodes := []*yaml.Node{&specification}; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Content...) {
		words = append(words, nodes[0].Value)
	}
	for path := range knownKeys(services) {
		for key := range strings.SplitSeq(path, ".") {
			if !slices.Contains(words, key) && !strings.HasPrefix(path, "logging.options.") {
				t.Errorf("the specification has no %s", path)
			}
		}
	}
}
