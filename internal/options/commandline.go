package options

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// A commandLine is the parsed arguments. urfave's parser is not used, since it
// stops at the first mistake, quotes values in errors, and refuses a list that
// is given under two of its names.
type commandLine struct {
	flags     []givenFlag
	problems  problems
	wantsHelp bool
}

type givenFlag struct{ name, text string }

// parseCommandLine also sets, in c, those of the command's flags that are not
// options.
func parseCommandLine(c *cli.Context) commandLine {
	p := lineParser{context: c, table: defaultsTable(), rest: c.Args().Slice()}
	for len(p.rest) > 0 {
		p.parseWord(p.take())
	}
	return p.commandLine
}

type lineParser struct {
	commandLine
	context *cli.Context
	table   table
	rest    []string
	// previous is the last flag seen, to say where a stray word is.
	previous string
}

func (p *lineParser) take() string {
	// A copy survives the blanking of the process's arguments.
	word := strings.Clone(p.rest[0])
	p.rest = p.rest[1:]
	return word
}

func (p *lineParser) nextIsValue() bool {
	return len(p.rest) > 0 && !strings.HasPrefix(p.rest[0], "--")
}

func (p *lineParser) fail(option, message string) {
	p.problems = append(p.problems, problem{option: option, message: message})
}

func (p *lineParser) parseWord(word string) {
	if word == "--" && len(p.rest) == 0 {
		return
	}
	name, text, hasValue := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(word, "-"), "-"), "=")
	if !strings.HasPrefix(word, "-") || name == "" {
		p.stray(word)
		return
	}
	if name == "help" || name == "h" {
		p.wantsHelp = true
		return
	}
	opt, own := p.table.find(name, Server), p.commandFlag(name)
	if opt == nil && own == nil {
		p.unknown(word, name, hasValue)
		return
	}
	p.previous = dashed(name)
	form := switchValue
	if opt != nil {
		form = opt.value.shape
	} else if own.TakesValue() {
		form = singleValue
	}
	switch {
	case hasValue:
	case form == switchValue:
		text = "true"
	case p.nextIsValue() || (form == argumentList && len(p.rest) > 0):
		text = p.take()
	case opt == nil || !opt.lacking:
		p.missingValue(name, opt)
		return
	default:
		// Any value gets the refusal, which says more than "needs a value".
		text = "true"
	}
	if opt != nil {
		p.flags = append(p.flags, givenFlag{name, text})
	} else if err := p.context.Set(own.Names()[0], text); err != nil {
		p.fail(name, dashed(name)+" has an invalid value")
	}
}

func (p *lineParser) missingValue(name string, opt *option) {
	message := dashed(name) + " needs a value"
	if opt == nil {
		p.fail(name, message)
		return
	}
	if opt.secret && len(p.rest) > 0 {
		// An unknown flag here is more likely the secret.
		if next, _, _ := strings.Cut(p.rest[0][2:], "="); p.table.find(next, Server) == nil && p.commandFlag(next) == nil {
			p.take()
			message += "; join one that starts with -- to it with ="
		}
	}
	p.fail(opt.name, message)
}

func (p *lineParser) commandFlag(name string) cli.DocGenerationFlag {
	for _, flag := range p.context.Command.Flags {
		if own, ok := flag.(cli.DocGenerationFlag); ok && slices.Contains(own.Names(), name) {
			return own
		}
	}
	return nil
}

// stray says where the word is and not what: it may be a secret that lost its flag.
func (p *lineParser) stray(word string) {
	after := p.context.Command.Name
	if p.previous != "" {
		after = p.previous
	}
	_, notBoolean := boolean().parse(word)
	switch opt := p.table.find(strings.TrimLeft(p.previous, "-"), Server); {
	case opt != nil && opt.value.shape == switchValue && notBoolean == nil:
		p.fail(opt.name, "write "+after+"="+word+", with an equals sign")
	case strings.HasPrefix(word, "–") || strings.HasPrefix(word, "—"):
		p.fail("", "the argument after "+after+" starts with a typographic dash: retype it as --")
	default:
		p.fail("", "unexpected argument after "+after+": this command takes only flags, each with one value")
	}
}

func (p *lineParser) unknown(word, name string, hasValue bool) {
	shown, meant := p.table.unknown(name)
	if short := p.table.find(name[:1], Server); short != nil && short.secret && !strings.HasPrefix(word, "--") && meant == nil {
		shown, meant = name[:1]+ellipsis, short
	}
	p.previous = "-" + shown
	if strings.HasPrefix(word, "--") {
		p.previous = "--" + shown
	}
	option := shown
	if meant != nil {
		option = meant.name
	}
	p.fail(option, "unknown flag "+p.previous+didYouMean(meant, dashed))
	// Its value is not a second mistake.
	if !hasValue && p.nextIsValue() && (!strings.HasPrefix(p.rest[0], "-") || (meant != nil && meant.secret)) {
		p.take()
	}
}

// parseArguments reads the flags that the installer got for a role.
func parseArguments(role Role, arguments []string) lineParser {
	p := lineParser{context: &cli.Context{Command: &cli.Command{Name: role.String()}}, table: defaultsTable(), rest: arguments}
	for len(p.rest) > 0 {
		p.parseWord(p.take())
	}
	return p
}
