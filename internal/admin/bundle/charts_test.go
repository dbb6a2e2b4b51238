package bundle

import (
	"path/filepath"
	"slices"
	"testing"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"knarr/internal/addon/source"
)

func TestWhichChartsNeedNoDownload(t *testing.T) {
	dir := writeFiles(t, map[string]string{"static/charts/web-1.0.tgz": "static", "token": "outside"})
	s := &survey{staticDir: filepath.Join(dir, "static")}
	for _, c := range []struct {
		spec  helmv1.HelmChartSpec
		want  string
		fails bool
	}{
		{spec: helmv1.HelmChartSpec{ChartContent: "aW5s\n aW5l", Chart: "web", Version: "1.0"}, want: "inline"},
		{spec: helmv1.HelmChartSpec{Chart: staticURL + "charts/web-1.0.tgz"}, want: "static"},
		{spec: helmv1.HelmChartSpec{Chart: staticURL + "../token"}, fails: true},
		{spec: helmv1.HelmChartSpec{Chart: "oci://r.example/web", Version: "1.0"}, want: "static"},
		{spec: helmv1.HelmChartSpec{Chart: "web", Version: "2.0"}},
	} {
		if got, err := s.localArchive(c.spec); string(got) != c.want || (err != nil) != c.fails {
			t.Errorf("%s %s: got %q, %v", c.spec.Chart, c.spec.Version, got, err)
		}
	}
}

func TestValuesComeFromSecretsInTheChartsNamespace(t *testing.T) {
	objects, err := source.Parse("secret.yaml", []byte("apiVersion: v1\nkind: Secret\nmetadata: {name: values}\n"+
		"data: {a: ZGF0YQ==, b: ZGF0YQ==}\nstringData: {b: text}\n"))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		namespace       string
		optional, fails bool
		want            []string
	}{
		{namespace: "default", want: []string{"content", "{}", "data", "text"}},
		{namespace: "other", optional: true, want: []string{"content", "{}", "", ""}},
		{namespace: "other", fails: true},
	} {
		b := &requestBuilder{objects: objects, namespace: c.namespace}
		secret := helmv1.SecretSpec{Name: "values", Keys: []string{"a", "b"}, IgnoreUpdates: c.optional}
		b.addValues("content", &apiextensionsv1.JSON{Raw: []byte("{}")}, []helmv1.SecretSpec{secret})
		if (b.err != nil) != c.fails || !c.fails && !slices.Equal(b.Values, c.want) {
			t.Errorf("%+v: got %q, %v", c, b.Values, b.err)
		}
	}
}

func TestSetKeepsTextAsText(t *testing.T) {
	var b requestBuilder
	b.addSet(map[string]intstr.IntOrString{
		"count": intstr.FromInt32(3), "enabled": intstr.FromString("True"), "gone": intstr.FromString("null"),
		"digits": intstr.FromString("007"), "list": intstr.FromString(`a,b\,c`),
	})
	if !slices.Equal(b.Set, []string{"count=3", "enabled=True", "gone=null"}) ||
		!slices.Equal(b.SetString, []string{"digits=007", `list=a\,b\,c`}) {
		t.Errorf("got --set %q and --set-string %q", b.Set, b.SetString)
	}
}
