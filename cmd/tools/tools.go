// Package tools runs the bundled programs, which parse their own arguments.
package tools

import "github.com/urfave/cli/v2"

// A Tool is run as `knarr NAME`, or through a link called NAME.
type Tool struct {
	Name, Usage string
	// Run takes the arguments that follow the name.
	Run func(arguments []string) error
}

func all() []Tool {
	return []Tool{
		{"kubectl", "Manage the cluster", runKubectl},
		{"crictl", "Inspect this node's pods and images", runCrictl},
		{"ctr", "Talk to this node's containerd", runCtr},
	}
}

// Find returns the tool of this name.
func Find(name string) (tool Tool, found bool) {
	for _, tool := range all() {
		if tool.Name == name {
			return tool, true
		}
	}
	return Tool{}, false
}

// Commands returns a command for each tool.
func Commands() []*cli.Command {
	var commands []*cli.Command
	for _, tool := range all() {
		commands = append(commands, &cli.Command{
			Name: tool.Name, Usage: tool.Usage, SkipFlagParsing: true,
			Action: func(c *cli.Context) error { return tool.Run(c.Args().Slice()) },
		})
	}
	return commands
}
