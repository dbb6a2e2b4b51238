package options

import (
	"regexp"
	"strings"
)

const (
	masked   = "********"
	ellipsis = "..."
)

var (
	nameAtStart = regexp.MustCompile(`^\s*[-\w.]{0,48}`)
	secretName  = regexp.MustCompile(`(?i)token|passw|secret|credential|(^|[-_.]|api)(key|psk|pass)s?([-_.+\s]|$)`)
	pathName    = regexp.MustCompile(`(?i)(file|dir|path|config)[-+\s]*$`)
	urlUser     = regexp.MustCompile(`://[^,]*@`)
	innerSecret = regexp.MustCompile(`(?is)((?:token|password|passwd|secret|key)=).+`)
)

// leadingName cuts text where a name would end, as the rest may be a value.
func leadingName(text string) string {
	name := nameAtStart.FindString(text)
	if name != text {
		return name + ellipsis
	}
	return name
}

// maskArgument hides whatever looks secret in a pass-through argument. It errs
// on the side of hiding, because people paste this output into bug reports.
func maskArgument(text string) string {
	name, value, hasValue := strings.Cut(text, "=")
	switch {
	case !hasValue:
		return text
	case secretName.MatchString(name) && !pathName.MatchString(name):
		return name + "=" + masked
	}
	value = urlUser.ReplaceAllString(value, "://"+masked+"@")
	return name + "=" + innerSecret.ReplaceAllString(value, "${1}"+masked)
}
