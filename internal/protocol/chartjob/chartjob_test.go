package chartjob

import "testing"

func TestStandIn(t *testing.T) {
	for _, c := range []struct{ chart, version, want string }{
		{"web", "1.2.3", "web-1.2.3.tgz"},
		{"repo/web", "v1.2.3+b", "web-v1.2.3+b.tgz"},
		{"oci://registry.example/charts/web", "1.2.3", "web-1.2.3.tgz"},
		{"https://charts.example/web.tgz", "1.2.3", ""},
		{"web", "", ""},
		{"web", "^1.2", ""},
		{"web", "../1", ""},
	} {
		if got := StandIn(c.chart, c.version); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
