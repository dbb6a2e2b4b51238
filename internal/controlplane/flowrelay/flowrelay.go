// Package flowrelay passes the nodes' reports of their connections to the API's clients, through the tunnels.
package flowrelay

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/protocol/flow"
)

// Relay serves flow.Path. It keeps nothing: the client merges the reports.
type Relay struct {
	Nodes cache.SharedInformer
	Dial  func(node, service string) (net.Conn, error)
}

// Wrap must go inside the filters that authenticate and authorize.
func (r Relay) Wrap(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		node, ofNode := strings.CutPrefix(request.URL.Path, flow.Path+"/")
		if request.Method != http.MethodGet || !ofNode && request.URL.Path != flow.Path {
			api.ServeHTTP(w, request)
			return
		}
		switch {
		case !r.Nodes.HasSynced():
			unavailable(w, request, "the server has not listed the nodes yet: try again")
		case ofNode:
			r.report(w, request, node)
		default:
			names := r.Nodes.GetStore().ListKeys()
			slices.Sort(names)
			w.Header().Set("Content-Type", "application/json")
			// A failed write means that the client has gone.
			_ = json.NewEncoder(w).Encode(names)
		}
	})
}

func (r Relay) report(w http.ResponseWriter, request *http.Request, node string) {
	conn, err := r.Dial(node, flow.Service)
	if err != nil {
		unavailable(w, request, err.Error())
		return
	}
	defer conn.Close()
	// Closing a tunnel's stream would not interrupt its reader.
	defer context.AfterFunc(request.Context(), func() { _ = conn.SetDeadline(time.Now()) })()
	w.Header().Set("Content-Type", "application/gzip")
	// The client notices a report that is cut off.
	_, _ = io.Copy(w, io.LimitReader(conn, flow.MaxReportBytes))
}

func unavailable(w http.ResponseWriter, request *http.Request, why string) {
	responsewriters.ErrorNegotiated(apierrors.NewServiceUnavailable(why),
		scheme.Codecs, schema.GroupVersion{Version: "v1"}, w, request)
}
