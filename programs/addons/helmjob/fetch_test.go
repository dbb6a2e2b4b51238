package helmjob

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// serveCharts has an index that keeps version 2 at another address.
// Each archive is its own name and the user who asked for it.
func serveCharts(t *testing.T, elsewhere string) string {
	const entry = `{"apiVersion":"v2","name":"web","version":%q,"urls":[%q]}`
	routes := http.NewServeMux()
	routes.HandleFunc("/index.yaml", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"apiVersion":"v1","entries":{"web":[`+entry+","+entry+"]}}",
			"1.0.0", "charts/web-1", "2.0.0", elsewhere+"/charts/web-2")
	})
	routes.HandleFunc("/charts/{name}", func(w http.ResponseWriter, r *http.Request) {
		user, _, _ := r.BasicAuth()
		fmt.Fprint(w, r.PathValue("name"), " for ", user)
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

func fetchAsAlice(t *testing.T, r request) ([]byte, error) {
	t.Setenv("TMPDIR", t.TempDir())
	return (&fetcher{request: &r, client: &http.Client{}, login: login{"alice", "hunter2"}}).fetch()
}

func TestTheLoginGoesOnlyToTheServerThatTheUserNamed(t *testing.T) {
	repo := serveCharts(t, serveCharts(t, ""))
	for _, c := range []struct {
		request request
		want    string
	}{
		{request{chart: repo + "/charts/web-3"}, "web-3 for alice"},
		{request{repo: repo, chart: "web", version: "1.0.0"}, "web-1 for alice"},
		{request{repo: repo + "/", chart: "web", version: "^1"}, "web-1 for alice"},
		{request{repo: repo, chart: "web"}, "web-2 for "},
		{request{repo: repo, chart: "web", passCredentials: true}, "web-2 for alice"},
	} {
		if got, err := fetchAsAlice(t, c.request); err != nil || string(got) != c.want {
			t.Errorf("got %q, %v; want %q", got, err, c.want)
		}
	}
}

func TestAFailedFetchShowsNoSecret(t *testing.T) {
	repo := serveCharts(t, "")
	withLogin := strings.Replace(repo, "://", "://alice:hunter2@", 1)
	for _, c := range []struct {
		request request
		want    string
	}{
		{request{chart: "web"}, "spec.repo must name its repository"},
		{request{chart: withLogin + "/absent?token=hunter2"}, "fetch " + repo + "/absent: 404 Not Found"},
		{request{repo: withLogin + "/%zz", chart: "web"}, "is not a URL"},
		{request{repo: withLogin + "/charts", chart: "web"}, "is not a chart repository"},
		{request{repo: withLogin, chart: "web", version: "9.0.0"}, `look up chart "web"`},
	} {
		_, err := fetchAsAlice(t, c.request)
		if got := fmt.Sprint(err); !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
