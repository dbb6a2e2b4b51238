package helmjob

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/action"
	chartcommon "helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	kubefake "helm.sh/helm/v4/pkg/kube/fake"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
)

func emptyChart() *chart.Chart {
	return &chart.Chart{Metadata: &chart.Metadata{APIVersion: chart.APIVersionV2, Name: "web", Version: "1.0.0"}}
}

// noAPIs is a cluster that serves nothing, which an empty chart does not mind.
type noAPIs struct {
	action.RESTClientGetter
	address string
}

func (n noAPIs) ToRESTConfig() (*rest.Config, error)  { return &rest.Config{Host: n.address}, nil }
func (noAPIs) ToRESTMapper() (meta.RESTMapper, error) { return meta.NewDefaultRESTMapper(nil), nil }

// newJob has the hash "new", and revisions of these statuses and this hash.
func newJob(t *testing.T, statuses, hash string) *job {
	t.Helper()
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	helm := action.NewConfiguration()
	helm.Releases, helm.KubeClient = storage.Init(driver.NewMemory()), &kubefake.PrintingKubeClient{Out: io.Discard}
	helm.Capabilities, helm.RESTClientGetter = chartcommon.DefaultCapabilities, noAPIs{address: server.URL}
	j := &job{
		request: &request{name: "web", namespace: "default", hash: "new", serverSide: "auto"},
		helm:    helm, log: slog.New(slog.DiscardHandler),
	}
	for status := range strings.FieldsSeq(statuses) {
		j.expectedRevision++
		err := helm.Releases.Create(&release.Release{
			Name: j.name, Namespace: j.namespace, Version: j.expectedRevision, Chart: emptyChart(),
			Info: &release.Info{Status: common.Status(status)}, Labels: map[string]string{hashLabel: hash},
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	path, err := chartutil.Save(emptyChart(), t.TempDir())
	if err == nil {
		j.archive, err = os.ReadFile(path)
	}
	if err != nil {
		t.Fatal(err)
	}
	return j
}

func TestConverge(t *testing.T) {
	for _, c := range []struct {
		statuses, hash, policy string
		// overtaken says that the last revision came after the Job was made.
		overtaken, refused bool
		// want is the last revision's number, status and description.
		want string
	}{
		{want: "1 deployed Install complete"},
		{statuses: "deployed", hash: "new", want: "1 deployed"},
		{statuses: "deployed", want: "2 deployed Upgrade complete"},
		{statuses: "superseded deployed", overtaken: true, want: "2 deployed"},
		{statuses: "deployed failed", hash: "new", overtaken: true, want: "3 deployed Upgrade complete"},
		{statuses: "uninstalled", want: "2 deployed Install complete"},
		{statuses: "failed", want: "2 deployed Install complete"},
		{statuses: "pending-install", want: "2 deployed Install complete"},
		{statuses: "deployed pending-upgrade", policy: policyAbort, want: "3 deployed Upgrade complete"},
		{statuses: "deployed failed", policy: policyAbort, refused: true, want: "2 failed"},
		{
			statuses: "pending-install", policy: policyAbort, refused: true,
			want: "1 failed Interrupted while pending-install",
		},
	} {
		j := newJob(t, c.statuses, c.hash)
		j.failurePolicy = c.policy
		if c.overtaken {
			j.expectedRevision--
		}
		if err := j.converge(); (err != nil) != c.refused || err != nil && !IsRefusal(err) {
			t.Errorf("%+v: got the error %v", c, err)
			continue
		}
		history, err := j.history()
		if err != nil {
			t.Fatal(err)
		}
		last := history[len(history)-1]
		if got := fmt.Sprintln(last.Version, last.Info.Status, last.Info.Description); strings.TrimSpace(got) != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
