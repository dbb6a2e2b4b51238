package completion

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// candidates completes the last of words, which follow the program's name.
// When there are none, the shells offer file names.
func candidates(command *cli.Command, words []string) []string {
	if len(words) == 0 {
		return nil
	}
	current := words[len(words)-1]
	var awaitsValue cli.Flag
	for _, word := range words[:len(words)-1] {
		switch sub := command.Command(word); {
		case awaitsValue != nil:
			awaitsValue = nil
		case word == "--":
			return nil
		case sub != nil:
			command = sub
		default:
			awaitsValue = valueFlag(command, word)
		}
	}

	var all []string
	switch name, _, hasValue := strings.Cut(current, "="); {
	case awaitsValue != nil:
		all = choices(awaitsValue)
	case hasValue:
		for _, choice := range choices(valueFlag(command, name)) {
			all = append(all, name+"="+choice)
		}
	case strings.HasPrefix(current, "-"):
		all = flagNames(command)
	default:
		for _, sub := range command.VisibleCommands() {
			all = append(all, sub.Name)
		}
	}
	return slices.DeleteFunc(all, func(candidate string) bool { return !strings.HasPrefix(candidate, current) })
}

// valueFlag returns the flag that word names, if that flag takes a value.
func valueFlag(command *cli.Command, word string) cli.Flag {
	if !strings.HasPrefix(word, "-") {
		return nil
	}
	for _, flag := range command.Flags {
		valued, ok := flag.(interface{ TakesValue() bool })
		if ok && valued.TakesValue() && slices.Contains(flag.Names(), strings.TrimLeft(word, "-")) {
			return flag
		}
	}
	return nil
}

func choices(flag cli.Flag) []string {
	if enum, ok := flag.(interface{ Choices() []string }); ok {
		return slices.Clone(enum.Choices())
	}
	return nil
}

func flagNames(command *cli.Command) []string {
	var names []string
	for _, flag := range command.VisibleFlags() {
		if name := flag.Names()[0]; len(name) == 1 {
			names = append(names, "-"+name)
		} else {
			names = append(names, "--"+name)
		}
	}
	return names
}
