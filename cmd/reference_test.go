package cmd

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
)

const referencePage = "../docs/commands.md"

const introduction = `# Commands

<!-- This page is generated from the commands in cmd/: go generate ./internal/options -->

knarr is one program with many commands. This page lists each command with its flags, and ~--help~ after any command
prints the same in a terminal:

~~~sh
knarr --help
knarr snapshot save --help
knarr --version
~~~

Flags may come before or after a command's arguments. A command that fails prints a line that starts with ~error:~ and
exits with 1, unless its section names another status.
`

// With UPDATE_DOCS set, this test writes the page.
func TestReferenceIsCurrent(t *testing.T) {
	fresh := reference(New(Daemon{}))
	if os.Getenv("UPDATE_DOCS") != "" {
		if err := os.WriteFile(referencePage, []byte(fresh), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if page, err := os.ReadFile(referencePage); err != nil || string(page) != fresh {
		t.Errorf("docs/commands.md is stale (%v); run: go generate ./internal/options", err)
	}
}

func reference(app *cli.App) string {
	var page strings.Builder
	page.WriteString(strings.ReplaceAll(introduction, "~", "`"))
	page.WriteString("\n| Group | Command | Purpose |\n|---|---|---|\n")
	for _, c := range app.VisibleCommands() {
		fmt.Fprintf(&page, "| %s | [`%s`](#knarr-%[2]s) | %s |\n", c.Category, c.Name, prose(c.Usage))
	}
	for _, c := range app.VisibleCommands() {
		writeCommand(&page, "##", app.Name, c)
	}
	return page.String()
}

func writeCommand(page *strings.Builder, heading, parent string, c *cli.Command) {
	name := parent + " " + c.Name
	fmt.Fprintf(page, "\n%s %s\n\n%s.\n", heading, name, prose(c.Usage))
	if c.Description != "" {
		fmt.Fprintln(page, prose(c.Description))
	}
	if len(c.Aliases) > 0 {
		fmt.Fprintf(page, "It can also be called as `%s`.\n", strings.Join(c.Aliases, "` or `"))
	}
	for _, subcommand := range c.VisibleCommands() {
		writeCommand(page, heading+"#", name, subcommand)
	}
	if len(c.Subcommands) > 0 {
		return
	}

	synopsis := name
	switch {
	case c.Category == "Tools":
		synopsis += " [ARGUMENT...]"
	case len(c.VisibleFlags()) > 0:
		synopsis += " [FLAG...]"
	}
	fmt.Fprintf(page, "\n```text\n%s\n```\n", strings.TrimSpace(synopsis+" "+c.ArgsUsage))
	writeFlags(page, c.VisibleFlags())
}

func writeFlags(page *strings.Builder, flags []cli.Flag) {
	var rows []string
	takesOptions := false
	for _, flag := range flags {
		switch flag := flag.(type) {
		case command.OptionFlag:
			takesOptions = true
		case cli.DocGenerationFlag:
			rows = append(rows, flagRow(flag))
		}
	}
	if takesOptions {
		page.WriteString("\nIt takes the [configuration options](configuration.md#options) as flags.\n")
	}
	if len(rows) > 0 {
		page.WriteString("\n| Flag | Default | Meaning |\n|---|---|---|\n" + strings.Join(rows, ""))
	}
}

func flagRow(flag cli.DocGenerationFlag) string {
	var names []string
	for _, name := range flag.Names() {
		names = append(names, strings.Repeat("-", min(len(name), 2))+name)
	}
	// As in the help, the word in backquotes stands for the value.
	_, rest, _ := strings.Cut(flag.GetUsage(), "`")
	placeholder, _, _ := strings.Cut(rest, "`")
	var fallback string
	if flag.TakesValue() {
		names[0] += " " + cmp.Or(placeholder, "VALUE")
		fallback = strings.ReplaceAll(flag.GetDefaultText(), `"`, "`")
		fallback = strings.ReplaceAll(fallback, "`"+runtime.GOARCH+"`", "this machine's")
	}
	for _, variable := range flag.GetEnvVars() {
		fallback = "`$" + variable + "`, or else " + fallback
	}
	meaning := prose(flag.GetUsage())
	if list, ok := flag.(cli.DocGenerationSliceFlag); ok && list.IsSliceFlag() {
		meaning += " (repeatable)"
	}
	return fmt.Sprintf("| `%s` | %s | %s |\n", strings.Join(names, "`, `"), fallback, meaning)
}

// prose marks the flags, variables and shell lines in a help text as code.
func prose(text string) string {
	return regexp.MustCompile(`--[a-z][-a-z0-9]*|\$[A-Z_]+|source <.*|knarr completion .*`).ReplaceAllString(text, "`$0`")
}
