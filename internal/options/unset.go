package options

import (
	"fmt"
	"slices"
	"strings"

	"knarr/internal/base/args"
)

// unsetFlag is the installer's own.
const unsetFlag = "--unset"

// installerLine is the installer's arguments: a role's flags, and the saved options to forget.
type installerLine struct {
	commandLine
	unset []string
}

func parseInstallerLine(role Role, arguments []string) installerLine {
	p := parseArguments(role, nil)
	var unset []string
	for p.rest = arguments; len(p.rest) > 0; {
		word := p.take()
		switch name, names, joined := strings.Cut(word, "="); {
		case name != unsetFlag:
			p.parseWord(word)
		case joined:
			unset = append(unset, strings.Split(names, ",")...)
		case p.nextIsValue():
			unset = append(unset, strings.Split(p.take(), ",")...)
		default:
			p.fail("unset", unsetFlag+" needs the name of an option, with no dashes before it")
		}
	}
	return installerLine{p.commandLine, unset}
}

// unset takes what the user has named out of saved. NAME=FLAG is one flag of a pass-through
// option. A name that is not saved is no mistake, so that the same command can be run again.
func (l *loader) unset(saved values, names []string) {
	for _, text := range names {
		name, flag, oneFlag := strings.Cut(strings.TrimLeft(strings.TrimSpace(text), "-"), "=")
		at := origin{source: unsetFlag}
		switch opt := l.option(name); {
		case opt == nil:
			shown, meant := l.table.unknown(name)
			l.fail(problem{at, "unset", fmt.Sprintf("there is no option %q", shown) + didYouMean(meant, func(name string) string { return name })})
		case oneFlag && opt.value.shape != argumentList:
			l.fail(problem{at, "unset", fmt.Sprintf("%s is unset whole: leave out the =, or give %s with the values to keep", opt.name, dashed(opt.name))})
		case oneFlag:
			_, saved[opt.name] = args.Take(saved[opt.name], args.Name(flag))
		case opt.name == configOption:
		default:
			if variable, _ := opt.ownVariable(); variable != "" {
				l.fail(problem{at, "unset", fmt.Sprintf("$%s would set %s again: take it out of the environment", variable, opt.name)})
			}
			delete(saved, opt.name)
		}
	}
}

func (line installerLine) unsets(name string) bool {
	return slices.ContainsFunc(line.unset, func(text string) bool { return strings.TrimLeft(strings.TrimSpace(text), "-") == name })
}
