package upstream

import (
	"errors"

	"github.com/go-logr/logr"
	manager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	manageroptions "k8s.io/kubernetes/cmd/kube-controller-manager/app/options"
	scheduleroptions "k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
)

// CheckManager says why the controller-manager would refuse its arguments. It sets the process's feature gates.
func CheckManager(arguments []string) error {
	options, err := manageroptions.NewKubeControllerManagerOptions()
	if err != nil {
		return err
	}
	known, disabled, aliases := manager.KnownControllers(), manager.ControllersDisabledByDefault(), manager.ControllerAliases()
	if _, err := parseFlags(ManagerName, options.Flags(known, disabled, aliases).FlagSets, arguments); err != nil {
		return err
	}
	if err := options.ComponentGlobalsRegistry.Set(); err != nil {
		return err
	}
	serving := options.SecureServing
	return errors.Join(options.Validate(known, disabled, aliases), checkTLS(serving.CipherSuites, serving.MinTLSVersion))
}

// CheckScheduler is CheckManager for the scheduler and its configuration file.
func CheckScheduler(arguments []string) error {
	options := scheduleroptions.NewOptions()
	flags, err := parseFlags(SchedulerName, options.Flags.FlagSets, arguments)
	if err != nil {
		return err
	}
	release, err := fillConfig(flags, nil)
	if err != nil {
		return err
	}
	defer release()
	if err := options.ComponentGlobalsRegistry.Set(); err != nil {
		return err
	}
	defaults, err := latest.Default()
	if err != nil {
		return err
	}
	options.ComponentConfig = defaults
	serving := options.SecureServing
	errs := append(options.Validate(), checkTLS(serving.CipherSuites, serving.MinTLSVersion))
	if options.ConfigFile != "" {
		settings, err := scheduleroptions.LoadConfigFromFile(logr.Discard(), options.ConfigFile)
		if err == nil {
			options.ApplyLeaderElectionTo(settings)
			err = validation.ValidateKubeSchedulerConfiguration(settings)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
