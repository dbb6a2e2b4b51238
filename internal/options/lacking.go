package options

import "errors"

const notAvailable = "not available in this version of knarr"

// A lack is a k3s option that knarr refuses by name, so that nobody runs a
// cluster believing that it took effect.
type lack struct {
	name, alias, env string
	// isSwitch marks a boolean. It passes if it says what knarr does, which is false
	// unless onByDefault.
	isSwitch, onByDefault bool
	// instead is the way to the same result, if there is one.
	instead string
}

func lackingOptions() table {
	var all table
	for only, lacks := range [...][]lack{bothRoles: lackedByBoth(), serverOnly: lackedByServers(), agentOnly: lackedByAgents()} {
		for _, row := range lacks {
			opt := &option{name: row.name, env: row.env, scope: scope(only), usage: row.instead, lacking: true, value: row.binding()}
			if row.alias != "" {
				opt.aliases = []string{row.alias}
			}
			all = append(all, opt)
		}
	}
	return all
}

func (l lack) binding() binding {
	message := notAvailable
	if l.instead != "" {
		message += "; " + l.instead
	}
	b := binding{get: func() []string { return nil }, set: func(text string) error {
		if on, err := boolean().parse(text); l.isSwitch && err == nil && on == l.onByDefault {
			return nil
		}
		return errors.New(message)
	}}
	if l.isSwitch {
		b.shape = switchValue
	}
	return b
}
