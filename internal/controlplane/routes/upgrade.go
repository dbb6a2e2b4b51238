package routes

import (
	"net"
	"net/http"

	"knarr/internal/protocol/tunnel"
	"knarr/internal/protocol/upgradejob"
)

// RelayUpgrades lets the other servers reach the hosts that dial does. Call it before Wrap.
func (r *Routes) RelayUpgrades(dial func(host string) (net.Conn, error)) { r.dialUpgrade = dial }

func (r *Routes) relayUpgrade(w http.ResponseWriter, request *http.Request) {
	if request.Header.Get("Upgrade") != upgradejob.Protocol {
		http.Error(w, "this route speaks "+upgradejob.Protocol, http.StatusBadRequest)
		return
	}
	host, err := r.dialUpgrade(request.Header.Get(upgradejob.HostHeader))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer host.Close()
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, "this route needs HTTP/1.1", http.StatusBadRequest)
		return
	}
	defer conn.Close()
	if acceptUpgrade(conn, upgradejob.Protocol) == nil {
		tunnel.Splice(conn, host)
	}
}
