package child

import (
	"net/http"
	"net/http/pprof"
	"runtime"

	"knarr/internal/host/datadir"
)

// serveProfiles lasts as long as the process. A heap profile can tell of secrets, hence the private socket.
func (p *process) serveProfiles(name string) error {
	if !p.EnablePprof {
		runtime.MemProfileRate = 0
		return nil
	}
	listener, err := datadir.ListenPrivate("pprof-" + name + ".sock")
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/debug/pprof/", pprof.Index)
	routes.HandleFunc("/debug/pprof/profile", pprof.Profile)
	routes.HandleFunc("/debug/pprof/trace", pprof.Trace)
	// Serve fails only once the listener is closed.
	go func() { _ = http.Serve(listener, routes) }()
	return nil
}
