package options

import "strings"

// A Description is what help and shell completion need to know about an option.
type Description struct {
	Name    string
	Aliases []string
	Topic   string
	// Usage says what the option does. Help adds its default and its variable.
	Usage, Help string
	// Synopsis is the flag with its aliases and its value, such as "--server, -s URL".
	Synopsis   string
	TakesValue bool
	// Choices lists the values of an option that has only a few.
	Choices []string
}

// Describe returns the options that work in a role, in the order of their declaration.
func Describe(role Role) []Description {
	var all []Description
	for _, opt := range defaultsTable().offered(role) {
		all = append(all, opt.describe())
	}
	return all
}

// DescribeNamed returns the server's options of these names, which must be declared.
func DescribeNamed(names ...string) []Description {
	var all []Description
	defaults := defaultsTable()
	for _, name := range names {
		all = append(all, defaults.find(name, Server).describe())
	}
	return all
}

func (o *option) describe() Description {
	return Description{
		Name: o.name, Aliases: o.aliases, Topic: o.topic, Usage: o.usage, Help: o.help(),
		Synopsis:   strings.TrimSpace(strings.Join(flagNames(o), ", ") + " " + o.value.placeholder),
		TakesValue: o.value.shape != switchValue,
		Choices:    o.value.choices,
	}
}

func (o *option) help() string {
	var notes []string
	if o.value.shape.isList() {
		notes = append(notes, "repeatable")
	}
	if o.clusterWide {
		notes = append(notes, "cluster-wide")
	}
	if text := o.describeDefault(); text != "" && text != "false" {
		notes = append(notes, "default: "+text)
	}
	text := o.usage
	if len(notes) > 0 {
		text += " (" + strings.Join(notes, "; ") + ")"
	}
	if len(o.variables()) > 0 {
		text += " [$" + o.variables()[0] + "]"
	}
	return text
}

func flagNames(opt *option) []string {
	names := []string{dashed(opt.name)}
	for _, alias := range opt.aliases {
		names = append(names, dashed(alias))
	}
	return names
}
