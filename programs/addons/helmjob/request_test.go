package helmjob

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestParseRequest(t *testing.T) {
	env := map[string]string{
		"NAME": "web", "TARGET_NAMESPACE": "shop", "REPO": "https://charts.example.test", "CHART": "web/nginx",
		"KUBERNETES_SERVICE_HOST": "fd00::1", "KUBERNETES_SERVICE_PORT": "443", "EXPECTED_RELEASE_REVISION": "3",
	}
	for arguments, edit := range map[string]func(*request){
		"install": func(*request) {},
		"delete":  func(r *request) { r.uninstall = true },
		"install --namespace other --set a=1,b=2": func(r *request) { r.namespace, r.set = "other", []string{"a=1,b=2"} },
		"upgrade": nil,
	} {
		var want *request
		if edit != nil {
			want = &request{
				name: "web", namespace: "shop", repo: env["REPO"], chart: "nginx", api: "[fd00::1]:443",
				serverSide: "auto", timeout: 5 * time.Minute, expectedRevision: 3,
			}
			edit(want)
		}
		got, err := parseRequest(strings.Fields(arguments), func(name string) string { return env[name] })
		if !reflect.DeepEqual(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s: got %+v and %v, want %+v", arguments, got, err, want)
		}
	}
}
