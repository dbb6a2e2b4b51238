package options

import (
	"maps"
	"slices"
)

// Flags holds the text of options by name, for a command that has parsed its flags itself.
type Flags map[string]string

func (f Flags) given() (flags givenFlags) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		flags = append(flags, givenFlag{name, f[name]})
	}
	return flags
}

// A givenFlag has the name or the alias that the user typed.
type givenFlag struct{ name, text string }

type givenFlags []givenFlag

func (flags givenFlags) of(opt *option) givenFlags {
	return slices.DeleteFunc(slices.Clone(flags), func(flag givenFlag) bool { return !opt.hasName(flag.name) })
}

func (flags givenFlags) without(opt *option) givenFlags {
	return slices.DeleteFunc(slices.Clone(flags), func(flag givenFlag) bool { return opt.hasName(flag.name) })
}

// askForRootless goes by the flags alone, since they choose the config file.
func (flags givenFlags) askForRootless() (asks bool) {
	for _, flag := range flags {
		if flag.name == rootlessOption {
			// A bad value is reported with all others.
			asks, _ = boolean().parse(flag.text)
		}
	}
	return asks
}

func (l *loader) readFlags(flags givenFlags) (all []assignment) {
	for _, flag := range flags {
		opt := l.option(flag.name)
		at := flagOrigin(opt.name)
		if opt.appliesTo(l.role) {
			all = append(all, assignment{opt: opt, values: []given{{flag.text, at}}})
		} else {
			l.fail(about(opt.name, at, "not a flag of knarr "+l.role.String()))
		}
	}
	return all
}
