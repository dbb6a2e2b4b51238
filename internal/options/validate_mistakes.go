package options

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"knarr/internal/protocol/token"
)

var (
	// foldedArgument is a second flag after a space. Lists within one value may have a space after a comma.
	foldedArgument = regexp.MustCompile(`[^,\s]\s+(?:-\s+)?["']?(?:--([a-z][-a-z0-9]*)|([a-z][-a-z0-9]*)[-+]?=)` +
		`|\s-\s+["']?([a-z0-9]+-[-a-z0-9]+)`)
	quotedToken   = regexp.MustCompile("^[\"'`“”„‘’].*[\"'`“”‘’]$")
	assignedToken = regexp.MustCompile(
		`^(?:export\s+)?((?:[A-Z0-9]+_)*TOKEN\s*=|(?:agent-)?token:\s|--(?:agent-)?token[= ])`)
)

// FindLikelyMistakes reports values that a component would accept, but that the user probably did not mean.
func (r *Review) FindLikelyMistakes() {
	for _, opt := range r.loader.table {
		for _, entry := range r.loader.accepted[opt] {
			var mistake string
			switch {
			case opt.value.shape == argumentList:
				mistake = argumentMistake(entry.text)
			case opt.name == tokenOption || opt.name == agentTokenOption:
				mistake = tokenMistake(entry.text)
			}
			if mistake != "" {
				r.add(about(opt.name, entry.at, mistake))
			}
		}
	}
}

func argumentMistake(text string) string {
	name, value, _ := strings.Cut(text, "=")
	// A flag's JSON may hold any text.
	if strings.HasPrefix(value, "{") || strings.HasPrefix(value, "[") {
		return ""
	}
	found := foldedArgument.FindStringSubmatch("=" + value)
	if found == nil {
		return ""
	}
	return fmt.Sprintf("%s has become part of the value of %s: "+
		"give each flag an entry of its own, and indent all entries alike",
		leadingName(strings.Join(found[1:], "")), leadingName(name))
}

func tokenMistake(text string) string {
	const orWhole = "; if the cluster's token really is so, give the whole line from server/token or server/agent-token"
	if quotedToken.MatchString(text) {
		return "the quotes around it would be part of the secret: remove them" + orWhole
	}
	if found := assignedToken.FindStringSubmatch(text); found != nil {
		return fmt.Sprintf("%q would be part of the secret: give the token alone%s", found[1], orWhole)
	}
	if _, err := token.Parse(text); err != nil {
		return err.Error()
	}
	return ""
}

// CheckDisables notes the entries of disable that name nothing and resemble one of
// known. It only warns of others: such a manifest may come later, or be on another server.
func (r *Review) CheckDisables(known []string, exists func(name string) bool) (warnings []string) {
	opt := r.loader.option("disable")
	for _, entry := range r.loader.accepted[opt] {
		if exists(entry.text) {
			continue
		}
		message := fmt.Sprintf("no add-on or manifest is named %q", entry.text)
		meant := slices.IndexFunc(known, func(name string) bool {
			return editDistance(strings.ToLower(entry.text), name) <= min(len(name)/4, 2)
		})
		switch own := r.loader.option("disable-" + entry.text); {
		case meant >= 0:
			r.add(about(opt.name, entry.at, fmt.Sprintf("%s; did you mean %q?", message, known[meant])))
		case own != nil && !own.unsupported:
			r.add(about(opt.name, entry.at, message+"; that has an option of its own, "+own.name))
		default:
			warnings = append(warnings, about(opt.name, entry.at, message+" on this server").String())
		}
	}
	return warnings
}
