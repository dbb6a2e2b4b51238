package options

import "slices"

// A Report describes a valid configuration. It holds no secrets.
type Report struct {
	Role string `json:"role"`
	// Files lists the config files that were read, in order.
	Files    []string  `json:"files"`
	Settings []Setting `json:"settings"`
}

// A Setting is an option's value, or one entry of a list.
type Setting struct {
	Name string `json:"name"`
	// Value is empty if the option is not set, or is only worked out at start.
	Value string `json:"value"`
	// Note says what an empty Value stands for.
	Note string `json:"note,omitempty"`
	// Origin is FILE:LINE, a flag, a variable, a secret's file, or "default".
	Origin string `json:"origin"`
}

func (l *loader) report() *Report {
	report := &Report{Role: l.role.String(), Files: append([]string{}, l.files...)}
	for _, opt := range l.table.offered(l.role) {
		report.Settings = append(report.Settings, l.settings(opt)...)
	}
	return report
}

func (l *loader) settings(opt *option) []Setting {
	if slices.Contains(l.impliedByProfile(), opt.name) {
		return []Setting{{Name: opt.name, Value: "true", Origin: l.originOf(l.option("profile")).String()}}
	}
	values := opt.value.get()
	if len(values) == 0 {
		var at origin
		for _, value := range l.given[opt] {
			at = value.at
		}
		return []Setting{{Name: opt.name, Note: opt.defaultText, Origin: at.String()}}
	}
	accepted := l.accepted[opt]
	if len(accepted) == 0 || !opt.value.shape.isList() {
		at := l.originOf(opt)
		accepted = nil
		for _, value := range values {
			accepted = append(accepted, given{value, at})
		}
	}
	var settings []Setting
	for _, value := range accepted {
		switch {
		case opt.secret:
			value.text = masked
		case opt.value.shape == argumentList:
			value.text = maskArgument(value.text)
		}
		settings = append(settings, Setting{Name: opt.name, Value: value.text, Origin: value.at.String()})
	}
	return settings
}
