package throttle

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"knarr/internal/host"
)

const secrets = "/api/v1/namespaces/a/secrets"

type call struct {
	method, path, user, group string
	size                      int
	streamed                  bool
}

func (c call) send(t *testing.T, writes *Writes) *httptest.ResponseRecorder {
	t.Helper()
	r := httptest.NewRequest(c.method, c.path, strings.NewReader(strings.Repeat("x", c.size)))
	if c.streamed {
		r.ContentLength = -1
	}
	resolver := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	info, err := resolver.NewRequestInfo(r)
	if err != nil {
		t.Fatal(err)
	}
	ctx := request.WithUser(request.WithRequestInfo(t.Context(), info), &user.DefaultInfo{Name: c.user, Groups: []string{c.group}})
	answer := httptest.NewRecorder()
	writes.Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); len(body) != c.size {
			t.Errorf("%+v: the API read %d bytes: %v", c, len(body), err)
		}
	})).ServeHTTP(answer, r.WithContext(ctx))
	return answer
}

func withSpare(spare *int64) *Writes {
	return New(slog.New(slog.DiscardHandler), func() host.Memory { return host.Memory{Available: host.CodeMemory + *spare} })
}

func TestWhatAShortHostRefuses(t *testing.T) {
	const system = "system:serviceaccount:kube-system:"
	writes := withSpare(new(int64(-1)))
	if (call{method: "POST", path: secrets, size: largeBody}).send(t, writes).Code != http.StatusOK {
		t.Error("a starting server refuses a write")
	}
	writes.Enable()
	for c, refused := range map[call]bool{
		{method: "POST", path: secrets, size: largeBody}:                                             true,
		{method: "PUT", path: secrets + "/b", size: largeBody}:                                       true,
		{method: "PATCH", path: secrets + "/b", size: largeBody}:                                     true,
		{method: "POST", path: secrets, size: largeBody, streamed: true}:                             true,
		{method: "POST", path: secrets, size: largeBody, user: system + "helm-traefik"}:              true,
		{method: "POST", path: secrets, size: largeBody - 1}:                                         false,
		{method: "POST", path: secrets, size: largeBody - 1, streamed: true}:                         false,
		{method: "GET", path: secrets, size: largeBody}:                                              false,
		{method: "DELETE", path: secrets + "/b", size: largeBody}:                                    false,
		{method: "PATCH", path: "/api/v1/nodes/a/status", size: largeBody}:                           false,
		{method: "PUT", path: "/apis/coordination.k8s.io/v1/namespaces/a/leases/b", size: largeBody}: false,
		{method: "POST", path: secrets, size: largeBody, user: system + "replicaset-controller"}:     false,
		{method: "POST", path: secrets, size: largeBody, user: user.APIServerUser}:                   false,
		{method: "POST", path: secrets, size: largeBody, group: user.NodesGroup}:                     false,
	} {
		answer := c.send(t, writes)
		explained := answer.Header().Get("Retry-After") != "" && strings.Contains(answer.Body.String(), host.MemoryCure)
		if (answer.Code == http.StatusTooManyRequests) != refused || explained != refused {
			t.Errorf("%+v: got %d %s", c, answer.Code, answer.Body)
		}
	}
}

func TestWritesSlowDownBeforeTheyAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cost = largeBody * costPerByte
		var spare int64
		writes := withSpare(&spare)
		writes.Enable()
		for i, step := range []struct {
			spare       int64
			pause, took time.Duration
			code        int
		}{
			{2 * cost, 0, 0, http.StatusOK},
			{2 * cost, 0, 0, http.StatusOK},
			{cost, 0, settleTime, http.StatusOK},
			{0, 0, settleTime, http.StatusTooManyRequests},
			{0, 0, 0, http.StatusTooManyRequests},
			{cost, settleTime, 0, http.StatusOK},
		} {
			spare = step.spare
			time.Sleep(step.pause)
			began := time.Now()
			answer := call{method: "POST", path: secrets, size: largeBody}.send(t, writes)
			if answer.Code != step.code || time.Since(began) != step.took {
				t.Errorf("step %d: got %d after %s", i, answer.Code, time.Since(began))
			}
		}
	})
}
