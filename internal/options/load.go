package options

import (
	"slices"

	"knarr/internal/host/datadir"
)

// A loader takes one configuration from its sources to a Config.
type loader struct {
	target
	table table
	// given holds the text that won the merge.
	given map[*option][]given
	// accepted holds the values that took effect, in their normal spelling.
	accepted map[*option][]given
	// files lists the config files that were read.
	files []string
	// replaced is a drop-in that is not read, since flags stand in for it.
	replaced string
	problems problems
	warnings problems
}

func newLoader(role Role) *loader {
	l := &loader{given: map[*option][]given{}, accepted: map[*option][]given{}}
	l.role = role
	l.table = newTable(&l.target)
	return l
}

// load is the path that every configuration takes.
func (l *loader) load(flags givenFlags) *loader {
	l.chooseConfigFile(flags)
	l.merge(l.readFiles())
	l.merge(l.readFlags(flags.without(l.option(configOption))))
	for _, opt := range l.table {
		if opt.name != configOption && opt.appliesTo(l.role) {
			l.resolve(opt)
		}
	}
	l.readSecretFiles()
	l.setDefaults()
	l.Control.ClusterWide = l.givenClusterWide()
	l.validate()
	return l
}

func (l *loader) option(name string) *option { return l.table.find(name, l.role) }
func (l *loader) fail(ps ...problem)         { l.problems = append(l.problems, ps...) }
func (l *loader) warn(p problem)             { l.warnings = append(l.warnings, p) }

// chooseConfigFile lets the variable beat the flag, as k3s does for this one option.
func (l *loader) chooseConfigFile(flags givenFlags) {
	opt := l.option(configOption)
	l.merge(l.readFlags(flags.of(opt)))
	byFlag := l.given[opt]
	if variable, set := opt.ownVariable(); set {
		if len(byFlag) > 0 && variable.text != byFlag[0].text {
			l.warn(about(opt.name, byFlag[0].at, "ignored, as "+variable.at.String()+" is set"))
		}
		l.given[opt] = []given{variable}
	}
	l.parse(opt)
	if len(l.given[opt]) == 0 && flags.askForRootless() {
		l.configFile = datadir.UserConfigFile()
	}
}

// Load reads the configuration that a service with this config file has. Even
// with an error, it returns the options that could be read.
func Load(role Role, configFile, dataDir string) (*Config, *Report, error) {
	flags := givenFlags{{configOption, configFile}, {dataDirOption, dataDir}}
	flags = slices.DeleteFunc(flags, func(flag givenFlag) bool { return flag.text == "" })
	l := newLoader(role).load(flags)
	return &l.Config, l.report(), l.problems.err()
}

// LoadRootless reads the configuration of the user's own knarr, whichever role it has.
func LoadRootless() (*Config, error) {
	flags := givenFlags{{rootlessOption, "true"}}
	server := newLoader(Server).load(flags)
	if len(server.problems) > 0 {
		if agent := newLoader(Agent).load(flags); len(agent.problems) == 0 {
			return &agent.Config, nil
		}
	}
	return &server.Config, server.problems.err()
}

// DataDir finds the data directory the way a server with these flags would, for the
// commands that manage one. Mistakes in other options don't stop it.
func DataDir(flags Flags) (string, error) {
	l := newLoader(Server).load(flags.given())
	// The flag beats whatever an unreadable file might have said.
	byFlag := l.originOf(l.option(dataDirOption)) == flagOrigin(dataDirOption)
	relevant := slices.DeleteFunc(l.problems, func(p problem) bool {
		return byFlag || (p.option != "" && p.option != configOption && p.option != dataDirOption)
	})
	if err := relevant.err(); err != nil {
		return "", err
	}
	return l.Control.DataDir, nil
}
