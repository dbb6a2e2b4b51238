package command

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// FlagsFirst moves a subcommand's flags ahead of its operands, where the parser
// expects them, so that `wait web --timeout 1m` means what it says.
func FlagsFirst(commands []*cli.Command, arguments []string) []string {
	var leaf *cli.Command
	start := 1
	for ; start < len(arguments); start++ {
		i := slices.IndexFunc(commands, func(command *cli.Command) bool { return command.HasName(arguments[start]) })
		if i < 0 {
			break
		}
		leaf, commands = commands[i], commands[i].Subcommands
	}
	if leaf == nil || leaf.SkipFlagParsing || len(commands) > 0 {
		return arguments
	}
	flags, operands := slices.Clone(arguments[:start]), []string{"--"}
	for i := start; i < len(arguments); i++ {
		switch argument := arguments[i]; {
		case argument == "--":
			return slices.Concat(flags, operands, arguments[i+1:])
		case !strings.HasPrefix(argument, "-") || argument == "-":
			operands = append(operands, argument)
		case !takesValue(leaf, argument):
			flags = append(flags, argument)
		case i+1 == len(arguments):
			// Let the parser say that the value is missing.
			return append(flags, argument)
		default:
			flags = append(flags, argument, arguments[i+1])
			i++
		}
	}
	if len(operands) == 1 {
		return flags
	}
	return append(flags, operands...)
}

func takesValue(command *cli.Command, argument string) bool {
	return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
		described, ok := flag.(cli.DocGenerationFlag)
		return ok && described.TakesValue() && slices.Contains(flag.Names(), strings.TrimLeft(argument, "-"))
	})
}
