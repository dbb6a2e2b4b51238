package netprobe

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"

	"knarr/internal/protocol/wire"
)

// checkDNS asks each of the pod's name servers for the API's Service.
func checkDNS(dnsPods []netip.Addr) (lookups []wire.Lookup, podAnswers bool) {
	config, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	if err != nil {
		return []wire.Lookup{{Error: err.Error()}}, false
	}
	services := slices.IndexFunc(config.Search, func(domain string) bool { return strings.HasPrefix(domain, "svc.") })
	if services < 0 || len(config.Servers) == 0 {
		return []wire.Lookup{{Error: "the pod's resolv.conf names no cluster DNS"}}, false
	}
	name := "kubernetes.default." + config.Search[services]
	resolved := func(lookup wire.Lookup) bool { return lookup.Error == "" }
	lookups = lookUpAll(config.Servers, name)
	if !slices.ContainsFunc(lookups, func(lookup wire.Lookup) bool { return !resolved(lookup) }) {
		return lookups, false
	}
	var servers []string
	for _, addr := range dnsPods {
		servers = append(servers, addr.String())
	}
	return lookups, slices.ContainsFunc(lookUpAll(servers, name), resolved)
}

func lookUpAll(servers []string, name string) []wire.Lookup {
	lookups := make([]wire.Lookup, len(servers))
	var work sync.WaitGroup
	for i, server := range servers {
		work.Go(func() { lookups[i] = lookUp(server, name) })
	}
	work.Wait()
	return lookups
}

func lookUp(server, name string) wire.Lookup {
	lookup := wire.Lookup{Server: server, Name: name}
	// The Service has an address in one family only.
	for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA} {
		response := ask(server, new(dns.Msg).SetQuestion(dns.Fqdn(name), kind))
		lookup.Answered = response != nil
		switch {
		case response == nil:
			lookup.Error = "no answer"
		case response.Rcode != dns.RcodeSuccess:
			lookup.Error = dns.RcodeToString[response.Rcode]
		case len(response.Answer) == 0:
			continue
		}
		return lookup
	}
	lookup.Error = "no address"
	return lookup
}

func ask(server string, query *dns.Msg) *dns.Msg {
	client := dns.Client{Timeout: time.Second}
	for range attempts {
		if response, _, err := client.Exchange(query, net.JoinHostPort(server, "53")); err == nil {
			return response
		}
	}
	return nil
}
