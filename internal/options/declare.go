package options

import "slices"

// Options that the loader itself acts on.
const (
	configOption    = "config"
	dataDirOption   = "data-dir"
	rootlessOption  = "rootless"
	tokenOption     = "token"
	tokenFileOption = "token-file"

	agentTokenOption     = "agent-token"
	agentTokenFileOption = "agent-token-file"
)

// A target is what the declared options write into.
type target struct {
	Config
	role           Role
	configFile     string
	tokenFile      string
	agentTokenFile string
}

type scope int

const (
	bothRoles scope = iota
	serverOnly
	agentOnly
)

// An option is declared once, for the command line, the config file, the help and the manual.
type option struct {
	name          string
	aliases       []string
	hiddenAliases []string
	// env is the variable's name after KNARR_ or K3S_.
	env string
	// commonEnv is a variable that other programs read too.
	commonEnv string
	scope     scope
	usage     string
	// preset is the value when none is given. Most options leave that to
	// SetDefaults; a boolean that defaults to true needs it.
	preset string
	// defaultText describes a default that is not a constant.
	defaultText string
	secret      bool
	// clusterWide options are the same on all servers, which inherit them.
	clusterWide bool
	value       binding

	topic string
	// unsupported marks a k3s option that is only here to say why it has no effect.
	unsupported bool
}

func (o *option) appliesTo(role Role) bool {
	return o.scope == bothRoles || (o.scope == serverOnly) == (role == Server)
}

func (o *option) hasName(name string) bool {
	return name == o.name || slices.Contains(o.aliases, name) || slices.Contains(o.hiddenAliases, name)
}

// variables lists the option's environment variables, strongest first.
func (o *option) variables() []string {
	if o.commonEnv != "" {
		return []string{o.commonEnv}
	}
	if o.env == "" {
		return nil
	}
	return []string{"KNARR_" + o.env, "K3S_" + o.env}
}

type table []*option

// newTable returns the options of both roles, bound to t.
func newTable(t *target) table {
	var all table
	for _, topic := range []struct {
		name    string
		options table
	}{
		{"General", generalOptions(t)},
		{"Cluster", clusterOptions(t)},
		{"Datastore", datastoreOptions(t)},
		{"Snapshots", snapshotOptions(t)},
		{"Credentials", credentialOptions(t)},
		{"API", apiOptions(t)},
		{"Networking", networkOptions(t)},
		{"Pod network", podNetworkOptions(t)},
		{"Network policy", policyOptions(t)},
		{"Optional network features", slices.Concat(
			flowOptions(t), multicastOptions(t), secondaryNetworkOptions(t), nodePortLocalOptions(t))},
		{"Node", nodeOptions(t)},
		{"Containers and images", runtimeOptions(t)},
		{"Kubeconfig", kubeconfigOptions(t)},
		{"Components", componentOptions(t)},
		{"Hardening", hardeningOptions(t)},
		{"Helm", helmOptions(t)},
	} {
		for _, opt := range topic.options {
			opt.topic = topic.name
		}
		all = append(all, topic.options...)
	}
	return append(all, unsupportedOptions()...)
}

// find returns the option with this name or alias, preferring the role's own.
func (t table) find(name string, role Role) *option {
	var other *option
	for _, opt := range t {
		if opt.hasName(name) {
			if opt.appliesTo(role) {
				return opt
			}
			other = opt
		}
	}
	return other
}

// offered returns the options that work in this role.
func (t table) offered(role Role) table {
	return slices.DeleteFunc(slices.Clone(t), func(opt *option) bool {
		return opt.unsupported || !opt.appliesTo(role)
	})
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

func forServers(options table) table {
	for _, opt := range options {
		opt.scope = serverOnly
	}
	return options
}
