package upstream

import (
	"net/http"
	"net/netip"
)

// plainOnLoopback spares this host's clients compression. Upstream otherwise packs
// each event for each informer by itself, with a megabyte of tables.
func plainOnLoopback(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if client, _ := netip.ParseAddrPort(request.RemoteAddr); client.Addr().IsLoopback() {
			request.Header.Del("Accept-Encoding")
		}
		next.ServeHTTP(w, request)
	})
}
