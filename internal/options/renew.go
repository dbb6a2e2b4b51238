package options

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"knarr/internal/base/args"
)

// ownVariable returns the variable of knarr's or k3s's that sets the option, if one does.
func (o *option) ownVariable() (name, text string) {
	for _, name := range o.variables() {
		if text := os.Getenv(name); o.commonEnv == "" && strings.TrimSpace(text) != "" {
			return name, text
		}
	}
	return "", ""
}

// renew takes out of saved what the flags and the variables replace. It returns those
// variables as flags, since they must beat the config file as what they replace did.
func (l *loader) renew(saved values, flags []givenFlag) (promoted []givenFlag) {
	before := maps.Clone(saved)
	for _, opt := range l.table.offered(l.role) {
		// A secret and its file stand for each other.
		plain := strings.TrimSuffix(opt.name, "-file")
		wasSaved := before[plain] != nil || before[plain+"-file"] != nil
		given := slices.DeleteFunc(slices.Clone(flags), func(f givenFlag) bool { return !opt.hasName(f.name) })
		if _, text := opt.ownVariable(); len(given) == 0 && text != "" && wasSaved {
			given = []givenFlag{{opt.name, text}}
			promoted = append(promoted, given...)
		}
		for _, flag := range given {
			if opt.value.shape == argumentList && flag.text != "" {
				// Each is an option of its component's.
				_, saved[opt.name] = args.Take(saved[opt.name], args.Name(flag.text))
				continue
			}
			delete(saved, plain)
			delete(saved, plain+"-file")
		}
	}
	maps.DeleteFunc(saved, func(_ string, texts []string) bool { return len(texts) == 0 })
	return promoted
}

func (v values) flags() (flags []givenFlag) {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		for _, text := range v[name] {
			flags = append(flags, givenFlag{name, text})
		}
	}
	return flags
}

// inSavedOrder leaves a pass-through flag that is given again in its place, so that
// repeating a part of the arguments changes nothing and restarts nothing.
func (l *loader) inSavedOrder(before values, flags []givenFlag) []givenFlag {
	place := func(flag givenFlag) int {
		opt := l.option(flag.name)
		if opt.value.shape != argumentList {
			return -1
		}
		if i := slices.IndexFunc(before[opt.name], func(text string) bool { return args.Name(text) == args.Name(flag.text) }); i >= 0 {
			return i
		}
		return len(before[opt.name])
	}
	return slices.SortedStableFunc(slices.Values(flags), func(a, b givenFlag) int { return cmp.Compare(place(a), place(b)) })
}

// dropped names the options that have gone, and the entries of lists that have. It shows no pass-through value.
func (l *loader) dropped(before, after values) (gone []string) {
	for _, name := range slices.Sorted(maps.Keys(before)) {
		value := l.option(name).value
		entries := func(texts []string) (all []string) {
			for _, text := range texts {
				for _, entry := range value.entries(text) {
					if value.shape == argumentList {
						entry = args.Name(entry)
					}
					all = append(all, entry)
				}
			}
			return slices.Compact(slices.Sorted(slices.Values(all)))
		}
		if after[name] == nil {
			gone = append(gone, name)
			continue
		}
		for _, entry := range entries(before[name]) {
			if value.shape.isList() && !slices.Contains(entries(after[name]), entry) {
				gone = append(gone, name+"="+entry)
			}
		}
	}
	return gone
}
