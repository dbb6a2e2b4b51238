package routes

import (
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/controlplane/nodenames"
	"knarr/internal/protocol/join"
)

// CutOffDeleted ends the requests and tunnels of each node that is deleted, until ctx ends.
func (r *Routes) CutOffDeleted(ctx context.Context, log *slog.Logger) error {
	return r.gate.Run(ctx, log)
}

func clientCertificate(request *http.Request) *x509.Certificate {
	if request.TLS == nil || len(request.TLS.PeerCertificates) == 0 {
		return nil
	}
	return request.TLS.PeerCertificates[0]
}

// withoutRevoked passes on a deleted node's request as if it had no certificate,
// so that the apiserver refuses and audits it as usual.
func (r *Routes) withoutRevoked(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		cert := clientCertificate(request)
		if cert == nil {
			next.ServeHTTP(w, request)
			return
		}
		// A kubelet may hear of its deletion before the gate does, and registers again at once.
		registers := request.Method == http.MethodPost && strings.TrimSuffix(request.URL.Path, "/") == "/api/v1/nodes"
		switch admitted, done, err := r.gate.Admit(request.Context(), cert, registers); {
		case errors.Is(err, nodenames.ErrRevoked):
			// If the node has joined again, its next connection has the new certificate.
			w.Header().Set("Connection", "close")
			anonymous, state := *request, *request.TLS
			anonymous.TLS, state.PeerCertificates = &state, nil
			next.ServeHTTP(w, &anonymous)
		case err != nil:
			unavailable(w, err)
		default:
			defer done()
			next.ServeHTTP(w, request.WithContext(admitted))
		}
	}
}

// refuseDeleted answers a caller whose Node has been deleted since knarr was started there.
func (r *Routes) refuseDeleted(w http.ResponseWriter, request *http.Request) (answered bool) {
	name, uid := request.Header.Get(join.NodeNameHeader), request.Header.Get(join.NodeUIDHeader)
	if uid == "" {
		return false
	}
	switch node, err := r.client.CoreV1().Nodes().Get(request.Context(), name, metav1.GetOptions{}); {
	case err == nil && string(node.UID) == uid:
		return false
	case err == nil || apierrors.IsNotFound(err):
		http.Error(w, "the Node was deleted: to join again, restart knarr with a valid token", http.StatusGone)
	default:
		unavailable(w, err)
	}
	return true
}
