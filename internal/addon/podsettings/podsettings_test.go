package podsettings

import (
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"

	knarrv1 "knarr/pkg/apis/knarr/v1"
)

func TestRewrite(t *testing.T) {
	rewrites := []knarrv1.RegistryRewrite{
		{From: "docker.io/library/redis", To: "a.test/cache"}, {From: "docker.io", To: "old.test"},
		{From: "docker.io/", To: "a.test/hub/"}, {From: "ghcr.io/acme", To: "a.test:5000"},
		{From: "localhost", To: "a.test"},
	}
	for image, want := range map[string]string{
		"nginx:1":                         "a.test/hub/library/nginx:1",
		"index.docker.io/nginx":           "a.test/hub/library/nginx",
		"acme/web@sha256:00":              "a.test/hub/acme/web@sha256:00",
		"redis:7":                         "a.test/cache:7",
		"redis-stack":                     "a.test/hub/library/redis-stack",
		"ghcr.io/acme/web":                "a.test:5000/web",
		"ghcr.io/acme-two/web":            "ghcr.io/acme-two/web",
		"docker.io.example/web":           "docker.io.example/web",
		"localhost:5000/web":              "localhost:5000/web",
		"localhost/knarr/coredns:builtin": "localhost/knarr/coredns:builtin",
	} {
		if got := rewrite(rewrites, image); got != want {
			t.Errorf("%s: got %s, want %s", image, got, want)
		}
	}
}

func TestApply(t *testing.T) {
	settings, err := Parse(`{"nodeSelector": {"a": "new"}, "tolerations": [{"key": "had"}, {"key": "new"}],
		"registryRewrites": [{"from": "docker.io", "to": "a.test"}], "proxy": {"httpProxy": "$p"}}`)
	if err != nil {
		t.Fatal(err)
	}
	parse := func(pod string) (object map[string]any) {
		if err := yaml.Unmarshal([]byte("spec: {jobTemplate: {spec: {template: {spec: {"+pod+"}}}}}"), &object); err != nil {
			t.Fatal(err)
		}
		return object
	}
	got := parse(`nodeSelector: {a: old, b: old}, tolerations: [{key: had}], volumes: [{image: {reference: a/v}}, {}],
  initContainers: [{image: a/i}], containers: [{env: [{name: http_proxy, valueFrom: {}}]}]`)
	want := parse(`nodeSelector: {a: new, b: old}, tolerations: [{key: had}, {key: new}],
  volumes: [{image: {reference: a.test/a/v}}, {}],
  initContainers: [{image: a.test/a/i, env: [{name: HTTP_PROXY, value: $$p}, {name: http_proxy, value: $$p}]}],
  containers: [{env: [{name: http_proxy, value: $$p}, {name: HTTP_PROXY, value: $$p}]}]`)
	if err := Apply(settings, PodOf(got)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}
