package ipfix

import (
	"encoding/binary"
	"net/netip"
	"strings"
	"time"

	"knarr/internal/protocol/flow"
)

// EndReason is IANA's flowEndReason.
type EndReason uint8

// The reasons for a record.
const (
	IdleTimeout   EndReason = 1
	ActiveTimeout EndReason = 2
	EndOfFlow     EndReason = 3
)

// Values of IANA's forwardingStatus.
const (
	forwarded    = 64
	droppedByACL = 129
)

// Record has the packets of one direction of a connection since its last record.
type Record struct {
	Protocol flow.Protocol
	From, To flow.End
	flow.Counts
	Start, End time.Time
	Reason     EndReason
	Denied     bool
	// Service is NAMESPACE/NAME:PORT-NAME, and ServiceAddress is where its client reached it.
	Service        string
	ServiceAddress netip.AddrPort
}

const (
	ipv4Template = 256
	ipv6Template = 257
	// antrea is the enterprise number of the elements that Antrea has defined for Kubernetes' names.
	antrea         = 56506
	variableLength = 0xffff
)

type element struct {
	id, length uint16
	enterprise uint32
}

// elements are in the order in which encode writes them.
func elements(template uint16) []element {
	source, destination, service := element{8, 4, 0}, element{12, 4, 0}, element{106, 4, antrea}
	if template == ipv6Template {
		source, destination, service = element{27, 16, 0}, element{28, 16, 0}, element{107, 16, antrea}
	}
	return []element{
		{152, 8, 0},                   // flowStartMilliseconds
		{153, 8, 0},                   // flowEndMilliseconds
		{323, 8, 0},                   // observationTimeMilliseconds, the time in nfdump's default format
		source,                        // sourceIPv4Address, sourceIPv6Address
		destination,                   // destinationIPv4Address, destinationIPv6Address
		{7, 2, 0},                     // sourceTransportPort
		{11, 2, 0},                    // destinationTransportPort
		{4, 1, 0},                     // protocolIdentifier
		{136, 1, 0},                   // flowEndReason
		{89, 1, 0},                    // forwardingStatus
		{2, 8, 0},                     // packetDeltaCount
		{1, 8, 0},                     // octetDeltaCount
		service,                       // destinationClusterIPv4, destinationClusterIPv6
		{108, 2, antrea},              // destinationServicePort
		{100, variableLength, antrea}, // sourcePodNamespace
		{101, variableLength, antrea}, // sourcePodName
		{102, variableLength, antrea}, // destinationPodNamespace
		{103, variableLength, antrea}, // destinationPodName
		{109, variableLength, antrea}, // destinationServicePortName
	}
}

// encoded is a data record.
type encoded struct {
	template uint16
	data     []byte
}

func (r *Record) encode() encoded {
	template, service := uint16(ipv4Template), netip.IPv4Unspecified()
	if r.From.IP.Is6() {
		template, service = ipv6Template, netip.IPv6Unspecified()
	}
	if r.ServiceAddress.IsValid() {
		service = r.ServiceAddress.Addr()
	}
	// Collectors would read a ping's identifier as the ICMP type.
	var fromPort, toPort uint16
	if r.Protocol.HasPorts() {
		fromPort, toPort = r.From.Port, r.To.Port
	}
	status := byte(forwarded)
	if r.Denied {
		status = droppedByACL
	}
	const fixedPart = 54
	data := make([]byte, 0, fixedPart+3*service.BitLen()/8+len(r.From.Pod)+len(r.To.Pod)+len(r.Service))
	for _, at := range []time.Time{r.Start, r.End, r.End} {
		data = binary.BigEndian.AppendUint64(data, uint64(at.UnixMilli()))
	}
	data = append(append(data, r.From.IP.AsSlice()...), r.To.IP.AsSlice()...)
	data = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(data, fromPort), toPort)
	data = append(data, byte(r.Protocol), byte(r.Reason), status)
	data = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(data, r.Packets), r.Bytes)
	data = binary.BigEndian.AppendUint16(append(data, service.AsSlice()...), r.ServiceAddress.Port())
	for _, pod := range []string{r.From.Pod, r.To.Pod} {
		namespace, name, _ := strings.Cut(pod, "/")
		data = appendText(appendText(data, namespace), name)
	}
	return encoded{template, appendText(data, r.Service)}
}

// appendText uses the length of one byte, which any name in Kubernetes fits. 255 would announce a longer form.
func appendText(data []byte, text string) []byte {
	text = text[:min(len(text), 254)]
	return append(append(data, byte(len(text))), text...)
}
