package upstream

import (
	"context"

	"k8s.io/apiserver/pkg/util/compatibility"
	manager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	manageroptions "k8s.io/kubernetes/cmd/kube-controller-manager/app/options"
)

// The daemons' names.
const (
	ManagerName   = "kube-controller-manager"
	SchedulerName = "kube-scheduler"
)

// NewManager parses the controller-manager's arguments and returns the
// function that runs it. It must never share a process with the kubelet: both
// assign one global in upstream's CSI plugin. shared is nil in a process with no apiserver.
func NewManager(arguments []string, shared *SharedInformers) (run func(context.Context) error, err error) {
	options, err := parseManager(arguments)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		config, err := options.Config(ctx, options.known, options.disabled, options.aliases)
		if err != nil {
			return err
		}
		if config.ComponentConfig.Generic.LeaderElection.LeaderElect {
			return manager.Run(ctx, config.Complete())
		}
		return runManager(ctx, config.Complete(), shared)
	}, nil
}

// managerOptions adds the lists of controllers that upstream's methods ask for.
type managerOptions struct {
	*manageroptions.KubeControllerManagerOptions
	known, disabled []string
	aliases         map[string]string
}

func parseManager(arguments []string) (managerOptions, error) {
	defaults, err := manageroptions.NewKubeControllerManagerOptions()
	if err != nil {
		return managerOptions{}, err
	}
	options := managerOptions{
		defaults, manager.KnownControllers(), manager.ControllersDisabledByDefault(), manager.ControllerAliases(),
	}
	flags := options.Flags(options.known, options.disabled, options.aliases)
	options.ParsedFlags = &flags
	_, err = parseFlags(ManagerName, flags.FlagSets, arguments)
	return options, err
}

// SetGlobals applies the feature gates that have been parsed, in a process with no apiserver.
func SetGlobals() error {
	return invalidArguments(ManagerName, compatibility.DefaultComponentGlobalsRegistry.Set())
}
