package options

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"knarr/internal/host/datadir"
	"knarr/pkg/daemons/config"
)

const maxListEntries = 1000

// A given is one value, or one entry of a list, with its origin.
type given struct {
	text string
	at   origin
}

// A loader gathers each option's values from every source, and parses only
// those that win.
type loader struct {
	target
	table table
	given map[*option][]given
	// accepted holds the values that took effect, in their normal spelling.
	accepted map[*option][]given
	files    []string
	// replaced is a drop-in that is not read, since flags stand in for it.
	replaced string
	problems problems
	warnings problems
}

func newLoader(role Role, earlier problems) *loader {
	l := &loader{given: map[*option][]given{}, accepted: map[*option][]given{}, problems: earlier}
	l.role = role
	l.table = newTable(&l.target)
	return l
}

func load(role Role, flags []givenFlag, earlier problems) *loader {
	l := newLoader(role, earlier)
	l.load(flags)
	return l
}

func (l *loader) load(flags []givenFlag) {
	configFile := l.option(configOption)
	l.chooseConfigFile(configFile, flags)
	if l.configFile != "" {
		l.readFiles(l.configFile, l.originOf(configFile))
	}
	for _, flag := range flags {
		l.readFlag(flag)
	}
	for _, opt := range l.table {
		if opt != configFile && opt.appliesTo(l.role) {
			if len(l.given[opt]) == 0 {
				l.readVariable(opt)
			}
			l.apply(opt)
		}
	}
	l.readSecretFile(l.option(tokenOption), l.option(tokenFileOption))
	l.readSecretFile(l.option(agentTokenOption), l.option(agentTokenFileOption))
	l.useHome()
	l.setDefaults()
	l.Control.ClusterWide = l.givenClusterWide()
	l.validate()
	l.checkProfile()
}

func (l *loader) option(name string) *option { return l.table.find(name, l.role) }
func (l *loader) fail(p problem)             { l.problems = append(l.problems, p) }
func (l *loader) warn(p problem)             { l.warnings = append(l.warnings, p) }

// give adds to a list, and replaces any other value.
func (l *loader) give(opt *option, text string, at origin) {
	if opt.value.shape.isList() {
		l.given[opt] = append(l.given[opt], given{text, at})
	} else {
		l.given[opt] = []given{{text, at}}
	}
}

// chooseConfigFile lets the variable beat the flag, as k3s does for this one option.
func (l *loader) chooseConfigFile(opt *option, flags []givenFlag) {
	for _, flag := range flags {
		if opt.hasName(flag.name) {
			l.give(opt, flag.text, origin{source: dashed(opt.name)})
		}
	}
	byFlag := l.given[opt]
	l.readVariable(opt)
	if chosen := l.given[opt]; len(byFlag) > 0 && chosen[0].text != byFlag[0].text {
		l.warn(about(opt.name, byFlag[0].at, "ignored, as "+chosen[0].at.String()+" is set"))
	}
	l.apply(opt)
	if len(l.given[opt]) == 0 && asksForRootless(flags) {
		l.configFile = datadir.UserConfigFile()
	}
}

func (l *loader) readFlag(flag givenFlag) {
	switch opt := l.option(flag.name); {
	case !opt.appliesTo(l.role):
		l.fail(about(opt.name, origin{source: dashed(opt.name)}, "not a flag of knarr "+l.role.String()))
	case opt.name != configOption:
		l.give(opt, flag.text, origin{source: dashed(opt.name)})
	}
}

func (l *loader) readVariable(opt *option) {
	// Other programs' keys count only where S3 is on and has none of its own.
	if s3 := l.Control.Snapshots.S3; opt.commonEnv != "" && (!s3.Enable || s3.AccessKey != os.Getenv("AWS_ACCESS_KEY_ID") && s3.AccessKey != "") {
		return
	}
	for _, name := range opt.variables() {
		if text := os.Getenv(name); strings.TrimSpace(text) != "" {
			l.give(opt, text, origin{source: "$" + name})
			return
		}
	}
}

// apply parses the option's values into its fields.
func (l *loader) apply(opt *option) {
	var entries []given
	for _, value := range l.given[opt] {
		for _, text := range opt.value.entries(value.text) {
			if len(entries) == maxListEntries {
				l.fail(about(opt.name, value.at, fmt.Sprintf("has more than the limit of %d entries", maxListEntries)))
				return
			}
			entries = append(entries, given{text, value.at})
		}
	}
	if len(entries) == 0 && opt.preset != "" {
		entries = []given{{text: opt.preset}}
	}
	for _, entry := range entries {
		if err := opt.value.set(entry.text); err != nil {
			l.fail(about(opt.name, entry.at, err.Error()))
		} else if values := opt.value.get(); len(values) > len(l.accepted[opt]) {
			l.accepted[opt] = append(l.accepted[opt], given{values[len(values)-1], entry.at})
		}
	}
}

func (l *loader) originOf(opt *option) origin {
	if values := l.accepted[opt]; len(values) > 0 {
		return values[len(values)-1].at
	}
	return origin{}
}

// readSecretFile sets secret from the file that another option names, if any.
func (l *loader) readSecretFile(secret, file *option) {
	for _, name := range file.value.get() {
		text, err := readSecret(name, l.given[file][0].text)
		if err == nil {
			err = secret.value.set(text)
		}
		if err != nil {
			l.fail(about(file.name, l.originOf(file), err.Error()))
			return
		}
		l.accepted[secret] = []given{{text, origin{source: name}}}
	}
}

// validate applies the rules that span options, except to options that are
// already known to be wrong, whose fields hold something the user never wrote.
func (l *loader) validate() {
	control := &l.Control
	if l.role == Agent {
		control = nil
	}
	known := slices.Clone(l.problems)
	// Such a problem may have hidden any value, so none can be called missing.
	incomplete := known.concern("")
	config.Validate(control, &l.Node, func(message string, names ...string) {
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
