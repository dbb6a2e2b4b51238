package netpol

import (
	"fmt"
	"net/netip"
	"strings"
)

// family is nft's name for an IP version.
type family string

const (
	ipv4 family = "ip"
	ipv6 family = "ip6"
)

func families() []family { return []family{ipv4, ipv6} }

func familyOf(address netip.Addr) family {
	if address.Is4() {
		return ipv4
	}
	return ipv6
}

func (f family) addressType() string {
	if f == ipv4 {
		return "ipv4_addr"
	}
	return "ipv6_addr"
}

// elements are the members of a set or map, for each family.
type elements map[family][]string

// add appends an element that begins with the address.
func (e elements) add(address netip.Addr, rest string) {
	e[familyOf(address)] = append(e[familyOf(address)], address.String()+rest)
}

// script is the body of a table. Its names are numbers, and so no name from the
// cluster reaches nft but as a quoted comment.
type script struct {
	strings.Builder
	// names holds what has been declared, by content, so that equal things are
	// declared once.
	names map[string]string
}

func (s *script) declare(kind, prefix, content string) string {
	name, declared := s.names[content]
	if !declared {
		name = fmt.Sprintf("%s-%d", prefix, len(s.names))
		s.names[content] = name
		fmt.Fprintf(s, "%s %s {\n%s\n}\n", kind, name, content)
	}
	return name
}

func (s *script) set(elementType string, members []string) string {
	return "@" + s.declare("set", "set", "type "+elementType+"\nelements = "+inlineSet(members))
}

func (s *script) chain(prefix string, rules []string) string {
	return s.declare("chain", prefix, strings.Join(rules, "\n"))
}

// comment keeps within nft's limit of 128 bytes. Its strings have no escapes.
func comment(text string) string {
	plain := strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune(`"\$`, r) {
			return '?'
		}
		return r
	}, text)
	return fmt.Sprintf(` comment "%.127s"`, plain)
}
