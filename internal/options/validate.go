package options

import (
	"slices"
	"strings"

	"knarr/pkg/daemons/config"
)

// validate applies the rules that span options, except to options that are
// already known to be wrong, whose fields hold something the user never wrote.
func (l *loader) validate() {
	known := slices.Clone(l.problems)
	// Such a problem may have hidden any value, so none can be called missing.
	incomplete := known.concern("")
	config.Validate(l.ControlFor(l.role), &l.Node, func(message string, names ...string) {
		p := problem{option: names[0], message: message}
		var sources []string
		for _, name := range names {
			opt := l.option(name)
			if known.concern(name) || (incomplete && len(l.accepted[opt]) == 0) {
				return
			}
			if p.at == (origin{}) {
				p.at = l.originOf(opt)
			}
			sources = append(sources, name+": "+describeOrigins(l.accepted[opt]))
		}
		if p.at != (origin{}) && (len(sources) > 1 || sources[0] != names[0]+": "+p.at.String()) {
			p.message += " (" + strings.Join(sources, "; ") + ")"
		}
		l.fail(p)
	})
	l.checkProfile()
}

// checkProfile refuses to switch off what the profile switches on, which would have no effect.
func (l *loader) checkProfile() {
	for _, name := range l.impliedByProfile() {
		for _, entry := range l.accepted[l.option(name)] {
			if on, err := boolean().parse(entry.text); err == nil && !on {
				l.fail(about(name, entry.at, "the profile cis turns this on: remove one of the two"))
			}
		}
	}
}

func describeOrigins(values []given) string {
	if len(values) == 0 {
		return origin{}.String()
	}
	var texts []string
	for _, value := range values {
		texts = append(texts, value.at.String())
	}
	return strings.Join(slices.Compact(texts), ", ")
}
