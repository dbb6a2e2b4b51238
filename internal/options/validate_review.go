package options

import (
	"regexp"
	"slices"
	"strings"

	"knarr/internal/base/args"
)

// A Review is a configuration whose options are valid in themselves. It collects
// what the components and the files that they name find wrong, and says where.
type Review struct {
	Config *Config
	Role   Role

	loader   *loader
	problems problems
}

// Report describes the configuration.
func (r *Review) Report() *Report { return r.loader.report() }

// Fail notes a problem with an option. With no option, the message says where it is.
func (r *Review) Fail(name, message string) {
	if name == "" {
		r.add(problem{message: message})
		return
	}
	opt := r.loader.option(name)
	r.add(about(name, r.blame(opt, message), message))
}

func (r *Review) add(p problem) {
	if !slices.Contains(r.problems, p) {
		r.problems = append(r.problems, p)
	}
}

// blame finds the pass-through argument that a daemon's complaint is about.
func (r *Review) blame(opt *option, message string) origin {
	if opt.value.shape != argumentList {
		return r.loader.originOf(opt)
	}
	entries := r.loader.accepted[opt]
	for _, pattern := range []func(argument string) string{patternForFlag, patternForWords} {
		for _, entry := range entries {
			if found, _ := regexp.MatchString(pattern(entry.text), message); found {
				return entry.at
			}
		}
	}
	if len(entries) == 0 {
		return origin{}
	}
	return origin{source: describeOrigins(entries)}
}

// patternForFlag matches a message that names the argument's flag.
func patternForFlag(argument string) string {
	return `-` + regexp.QuoteMeta(args.Name(argument)) + `([^-\w]|$)`
}

// patternForWords matches a message that has the argument's name, or a word of its value.
func patternForWords(argument string) string {
	_, value, _ := strings.Cut(argument, "=")
	words := append(regexp.MustCompile(`[-\w./]{4,}`).FindAllString(value, -1), args.Name(argument))
	for i, word := range words {
		words[i] = regexp.QuoteMeta(word)
	}
	return strings.Join(words, "|")
}

// HasFailed reports whether an option has a problem already.
func (r *Review) HasFailed(name string) bool { return r.problems.concern(name) }

// Problems describes each problem that has been noted.
func (r *Review) Problems() []string { return args.Strings(r.problems) }

// Err lists them in one error, and is nil for none.
func (r *Review) Err() error { return r.problems.err() }
