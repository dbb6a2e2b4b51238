package options

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/base/args"
)

// knarrsOwn are the options that k3s lacks, and so skips in its files.
func knarrsOwn() []string {
	return []string{
		"profile", "audit-policy-file", "pod-security-admission-config-file", "enable", "prune-manifests",
		"certificate-lifetime", "flannel-port", "flannel-port-v6", "flannel-direct-routing", "flannel-allow-from",
		"flannel-no-masq", "flannel-masq-except", "flannel-mtu", "flannel-no-checksum-offload", "strongswan-dir",
		"network-policy-audit-log", "service-addresses", "servicelb-addresses", "virtual-ip",
		"embedded-registry-port", "snapshot-volumes", "flows", "flow-collector", "flow-poll-interval",
		"flow-active-timeout", "flow-idle-timeout", "multicast", "multicast-interfaces", "secondary-networks",
		"node-port-local-range", "flannel-ipsec-auth",
	}
}

// readK3s merges all of k3s's sources, its own variables included, with paths made absolute from dir.
func (l *loader) readK3s(line CommandLine, dir string) {
	absolute := func(path string) string {
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(cmp.Or(dir, "/"), path)
	}
	l.fail(line.problems...)
	file := l.option(configOption)
	l.merge(l.readFlags(line.flags.of(file)))
	l.configFile = absolute(cmp.Or(l.getenv("K3S_CONFIG_FILE"), l.lastGiven(configOption, k3sConfigFile)))
	l.merge(l.readFiles())
	l.merge(l.readFlags(line.flags.without(file)))
	for _, opt := range l.table {
		if variable, set := l.ownVariable(opt); set && len(l.given[opt]) == 0 && opt.appliesTo(l.role) {
			l.given[opt] = []given{variable}
		}
		if opt.value.isPath() && len(l.given[opt]) > 0 {
			l.given[opt][0].text = absolute(l.given[opt][0].text)
		}
	}
	// A variable must not bring back a setting that is dropped from here on.
	all := l.getenv
	l.getenv = func(name string) string {
		if strings.HasPrefix(name, "K3S_") {
			return ""
		}
		return all(name)
	}
}

func (l *loader) lastGiven(name, fallback string) string {
	for _, value := range slices.Backward(l.given[l.option(name)]) {
		return cmp.Or(value.text, fallback)
	}
	return fallback
}

// dropK3sOwn leaves out what would have knarr write to k3s's files, or repeat a reset.
func (l *loader) dropK3sOwn() {
	const once = "it is for one run only"
	for _, drop := range []struct{ name, ifValue, reason string }{
		{dataDirOption, "", "knarr has a data directory of its own"},
		{"write-kubeconfig", k3sConfigDir + "/k3s.yaml", "knarr has a kubeconfig of its own"},
		{"private-registry", k3sConfigDir + "/registries.yaml", "knarr reads its own copy"},
		{"cluster-reset", "", once},
		{"cluster-reset-restore-path", "", once},
	} {
		opt := l.option(drop.name)
		if values := l.given[opt]; len(values) > 0 && (drop.ifValue == "" || drop.ifValue == values[0].text) {
			l.warn(about(opt.name, values[0].at, "not copied, as "+drop.reason))
			delete(l.given, opt)
		}
	}
}

// applyOverrides adds to lists, as flags do, except that a pass-through flag replaces those of its name.
func (l *loader) applyOverrides(line installerLine) {
	dropFlag := func(opt *option, flag string) {
		l.given[opt] = slices.DeleteFunc(l.given[opt], func(g given) bool { return args.Name(g.text) == args.Name(flag) })
	}
	for _, text := range line.unset {
		name, flag, oneFlag := strings.Cut(text, "=")
		wasProblem := l.problems.concern(name)
		l.problems = slices.DeleteFunc(l.problems, func(p problem) bool { return name != "" && p.option == name })
		switch opt := l.option(name); {
		case opt != nil && oneFlag && opt.value.shape == argumentList:
			dropFlag(opt, flag)
		case opt != nil && !oneFlag:
			delete(l.given, opt)
		case opt != nil || !wasProblem:
			// The installer's own rule says what is wrong.
			l.unset(savedValues{}, []string{text})
		}
	}
	l.fail(line.problems...)
	for _, flag := range line.flags {
		if opt := l.option(flag.name); opt.value.shape == argumentList {
			dropFlag(opt, flag.text)
		}
	}
	l.merge(l.readFlags(line.flags.without(l.option(configOption))))
}
