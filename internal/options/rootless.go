package options

import (
	"cmp"

	"knarr/internal/host/datadir"
)

// IsRootless reports whether a role's arguments ask for the user's own knarr.
func IsRootless(arguments []string) bool {
	return asksForRootless(parseArguments(Server, arguments).flags)
}

// asksForRootless goes by the flags alone, since they choose the config file.
func asksForRootless(flags []givenFlag) (asks bool) {
	for _, flag := range flags {
		if flag.name == rootlessOption {
			// A bad value is reported with all others.
			asks, _ = boolean().parse(flag.text)
		}
	}
	return asks
}

// useHome moves the defaults that an ordinary user could not write to.
func (l *loader) useHome() {
	if l.Node.AgentConfig.Rootless {
		l.Node.DataDir = cmp.Or(l.Node.DataDir, datadir.UserDataDir())
		l.Control.DataDir, l.Control.KubeConfigOutput = l.Node.DataDir, cmp.Or(l.Control.KubeConfigOutput, datadir.UserKubeconfig())
	}
}

// LoadRootless reads the configuration of the user's own knarr, whichever role it has.
func LoadRootless() (*Config, error) {
	l := load(Server, []givenFlag{{rootlessOption, "true"}}, nil)
	if l.problems.err() != nil {
		if agent := load(Agent, []givenFlag{{rootlessOption, "true"}}, nil); agent.problems.err() == nil {
			return &agent.Config, nil
		}
	}
	return &l.Config, l.problems.err()
}
