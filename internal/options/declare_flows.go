package options

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"knarr/pkg/daemons/config"
)

func flowOptions(t *target) table {
	flows := &t.Control.Features.Flows
	return table{
		{
			name: "flows", scope: serverOnly, clusterWide: true,
			usage: "Track the connections of pods, for knarr flows",
			value: toggle(&flows.Enabled),
		},
		{
			name: "flow-collector", scope: serverOnly, clusterWide: true,
			usage: "Send those connections to this collector as IPFIX, over udp or tcp; implies --flows",
			value: one(flowCollector(), &flows.Collector),
		},
		{
			name: "flow-poll-interval", scope: serverOnly, clusterWide: true,
			defaultText: config.DefaultFlowPollInterval.String(),
			usage:       "How often each node reads its connections",
			value:       one(flowDuration(), &flows.PollInterval),
		},
		{
			name: "flow-active-timeout", scope: serverOnly, clusterWide: true,
			defaultText: config.DefaultFlowActiveTimeout.String(),
			usage:       "How often a busy connection is sent to the collector",
			value:       one(flowDuration(), &flows.ActiveTimeout),
		},
		{
			name: "flow-idle-timeout", scope: serverOnly, clusterWide: true,
			defaultText: config.DefaultFlowIdleTimeout.String(),
			usage:       "How long after its last packet an open connection is sent to the collector",
			value:       one(flowDuration(), &flows.IdleTimeout),
		},
	}
}

// flowDuration has no value while the feature is off.
func flowDuration() kind[time.Duration] {
	k := duration(time.Second)
	k.format = func(d time.Duration) string {
		if d == 0 {
			return ""
		}
		return d.String()
	}
	return k
}

func flowCollector() kind[config.FlowCollector] {
	return kind[config.FlowCollector]{
		placeholder: "HOST:PORT:PROTO", format: config.FlowCollector.String, parse: parseFlowCollector,
	}
}

func parseFlowCollector(text string) (config.FlowCollector, error) {
	last := strings.LastIndex(text, ":")
	protocol := strings.ToLower(text[last+1:])
	host, portText, err := net.SplitHostPort(text[:max(last, 0)])
	if err != nil || protocol != "udp" && protocol != "tcp" {
		return config.FlowCollector{}, isNot(text, "HOST:PORT:PROTO, such as 192.0.2.9:4739:udp or [fd00::9]:4739:tcp")
	}
	number, err := port().parse(portText)
	if err != nil {
		return config.FlowCollector{}, err
	}
	addr, err := netip.ParseAddr(host)
	switch {
	case err == nil && !addr.IsUnspecified() && addr.Zone() == "":
		host = addr.Unmap().String()
	case err == nil || dottedNumbers.MatchString(host):
		return config.FlowCollector{}, isNot(host, "the address of a host")
	default:
		host, err = domainName("", maxDNSName).parse(host)
	}
	return config.FlowCollector{Address: net.JoinHostPort(host, strconv.Itoa(number)), Protocol: protocol}, err
}
