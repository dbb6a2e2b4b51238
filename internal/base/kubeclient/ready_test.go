package kubeclient

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestReadyNamesTheChecksThatFail(t *testing.T) {
	for _, c := range []struct {
		status       int
		report, want string
	}{
		{http.StatusOK, "ok", "<nil>"},
		{
			http.StatusInternalServerError,
			"[+]ping ok\n[-]etcd failed: reason withheld\n[-]informer-sync failed\nreadyz check failed\n",
			"checks not passed yet: etcd, informer-sync",
		},
		{http.StatusForbidden, "not for you", "not for you"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.report)
		}))
		err := Ready(t.Context(), kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}))
		server.Close()
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%d: got %v, want %s", c.status, err, c.want)
		}
	}
}
