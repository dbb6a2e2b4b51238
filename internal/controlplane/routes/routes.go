// Package routes serves knarr's own endpoints beside the Kubernetes API.
package routes

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"knarr/internal/controlplane/credentials"
	"knarr/internal/join"
	"knarr/internal/token"
	"knarr/pkg/daemons/config"
)

type role int

const (
	stranger role = iota
	agentRole
	serverRole
)

// Routes answers joining nodes.
type Routes struct {
	control      *config.Control
	authorities  credentials.Authorities
	serverSecret string
	agentSecret  string
}

// New reads the cluster's tokens.
func New(control *config.Control, authorities credentials.Authorities) (*Routes, error) {
	server, serverErr := token.Read(control.Runtime.TokenFile)
	agent, agentErr := token.Read(control.Runtime.AgentTokenFile)
	return &Routes{control: control, authorities: authorities, serverSecret: server.Secret, agentSecret: agent.Secret},
		errors.Join(serverErr, agentErr)
}

// Wrap puts the routes in front of the apiserver's handler.
func (r *Routes) Wrap(api http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+join.PingPath, text([]byte("pong")))
	mux.HandleFunc("GET "+join.CACertsPath, text(r.authorities.Server.PEM))
	mux.HandleFunc("GET "+join.SettingsPath, r.withToken(r.settings))
	mux.HandleFunc("POST "+join.CertificatesPath, r.withToken(r.certificates))
	ours := []string{join.PingPath, join.CACertsPath, join.SettingsPath, join.CertificatesPath}
	files := static(r.control.StaticDir())
	// API paths bypass the mux, which would clean and redirect them.
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch {
		case slices.Contains(ours, request.URL.Path):
			mux.ServeHTTP(w, request)
		case strings.HasPrefix(request.URL.Path, staticPrefix):
			files(w, request)
		default:
			api.ServeHTTP(w, request)
		}
	})
}

func (r *Routes) withToken(handle func(http.ResponseWriter, *http.Request, role)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		caller := r.roleOf(request)
		if caller == stranger {
			http.Error(w, "the token is not valid for this cluster", http.StatusUnauthorized)
			return
		}
		request.Body = http.MaxBytesReader(w, request.Body, join.MaxMessageBytes)
		handle(w, request, caller)
	}
}

func (r *Routes) roleOf(request *http.Request) role {
	_, secret, _ := request.BasicAuth()
	switch {
	case sameSecret(secret, r.serverSecret):
		return serverRole
	case sameSecret(secret, r.agentSecret):
		return agentRole
	default:
		return stranger
	}
}

func sameSecret(a, b string) bool {
	sumA, sumB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(sumA[:], sumB[:]) == 1
}

func (r *Routes) settings(w http.ResponseWriter, _ *http.Request, _ role) {
	reply(w, join.SettingsOf(r.control))
}

// A failed write means that the client has gone, so there is nobody to tell.

func text(content []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		_, _ = w.Write(content)
	}
}

func reply[T join.Settings | join.CertificatesResponse](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body)
}
