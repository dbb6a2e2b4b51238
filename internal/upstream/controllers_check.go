package upstream

import (
	"errors"

	"github.com/go-logr/logr"
	scheduleroptions "k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
)

// CheckManager says why the controller-manager would refuse its arguments. It sets the process's feature gates.
func CheckManager(arguments []string) error {
	options, err := parseManager(arguments)
	if err != nil {
		return err
	}
	if err := options.ComponentGlobalsRegistry.Set(); err != nil {
		return err
	}
	serving := options.SecureServing
	tlsErr := checkTLS(serving.CipherSuites, serving.MinTLSVersion)
	return errors.Join(options.Validate(options.known, options.disabled, options.aliases), tlsErr)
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
