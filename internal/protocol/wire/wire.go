// Package wire is what `knarr check network` and its probe pods tell each other.
package wire

import "net/netip"

// The probe's image, program and commands.
const (
	Image   = "localhost/knarr/netprobe:builtin"
	Program = "/netprobe"
	// Serve answers other probes until the pod ends.
	Serve = "serve"
	// Idle keeps a pod in the host's network alive, and opens no port there.
	Idle = "idle"
	// Measure takes a Plan as its argument and prints Results, both in JSON.
	Measure = "measure"
)

// Port is where Serve listens, on TCP and UDP.
const Port = 7470

// Lines in a probe's log.
const (
	// Started comes first, once the probe can be measured.
	Started = "started"
	// Heard precedes the address of each sender whose datagrams have arrived.
	Heard = "heard "
)

// Plan is the work of one probe.
type Plan struct {
	// Pods are other probes.
	Pods []netip.AddrPort `json:"pods,omitempty"`
	// Hosts are pinged, and dialled on TCP.
	Hosts []netip.AddrPort `json:"hosts,omitempty"`
	DNS   bool             `json:"dns,omitempty"`
	// DNSPods are asked directly if the pod's own name servers fail.
	DNSPods []netip.Addr `json:"dnsPods,omitempty"`
}

// Results answer a Plan.
type Results struct {
	Pods  map[netip.Addr]Path   `json:"pods"`
	Hosts map[netip.Addr]Answer `json:"hosts"`
	DNS   []Lookup              `json:"dns"`
	// DNSPodAnswers is set if one of the plan's DNSPods resolved the name.
	DNSPodAnswers bool `json:"dnsPodAnswers"`
}

// Path is what got through to another probe and was answered.
type Path struct {
	TCP bool `json:"tcp"`
	UDP bool `json:"udp"`
	// MTU is the largest IP packet that arrived.
	MTU int `json:"mtu,omitempty"`
	// AssumedMTU is the largest that the sender's kernel would send afterwards.
	AssumedMTU int `json:"assumedMTU,omitempty"`
}

// Answer is a host's reaction.
type Answer string

// A refusal is weaker proof than a reply, since a firewall on the way can send it.
const (
	Silent  Answer = "silent"
	Refused Answer = "refused"
	Replied Answer = "replied"
)

// Lookup is a query for the API's Service.
type Lookup struct {
	Server string `json:"server,omitempty"`
	Name   string `json:"name,omitempty"`
	// Answered is set by any response, even a negative one.
	Answered bool   `json:"answered"`
	Error    string `json:"error,omitempty"`
}
