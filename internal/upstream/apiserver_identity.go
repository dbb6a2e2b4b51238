package upstream

import (
	"net/http"
	"slices"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	generic "k8s.io/apiserver/pkg/server"
)

// isAuthenticated judges a request's credentials as the API does, but never accepts an anonymous caller.
func isAuthenticated(info generic.AuthenticationInfo) func(*http.Request) bool {
	return func(request *http.Request) bool {
		// Authenticators remove the headers that they have used.
		request = request.Clone(authenticator.WithAudiences(request.Context(), info.APIAudiences))
		response, known, err := info.Authenticator.AuthenticateRequest(request)
		if err != nil || !known {
			return false
		}
		forTheAPI := len(response.Audiences) == 0 || len(info.APIAudiences.Intersect(response.Audiences)) > 0
		return forTheAPI && slices.Contains(response.User.GetGroups(), user.AllAuthenticated)
	}
}
