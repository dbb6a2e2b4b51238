package helmjob

import (
	"net/url"
	"testing"
)

func TestOnlyTheClustersOwnFilesAreFetchedWithThePodsToken(t *testing.T) {
	r := &request{api: "10.43.0.1:443"}
	for address, want := range map[string]bool{
		"https://10.43.0.1:443/static/charts/web.tgz":           true,
		"http://10.43.0.1:443/static/charts/web.tgz":            false,
		"https://10.43.0.1:8443/static/charts/web.tgz":          false,
		"https://10.43.0.1:443@r.example/static/charts/web.tgz": false,
		"https://10.43.0.1:443/api/v1/secrets":                  false,
	} {
		parsed, err := url.Parse(address)
		if err != nil || r.isStatic(parsed) != want {
			t.Errorf("%s: want %t (%v)", address, want, err)
		}
	}
}
