package main

import (
	"errors"

	"github.com/spf13/pflag"
	apiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/metrics-server/cmd/metrics-server/app/options"
)

func runMetricsServer(args []string) error {
	settings := options.NewOptions()
	flags := pflag.NewFlagSet("metrics-server", pflag.ExitOnError)
	for _, set := range settings.Flags().FlagSets {
		flags.AddFlagSet(set)
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	if err := errors.Join(settings.Validate()...); err != nil {
		return err
	}
	config, err := settings.ServerConfig()
	if err != nil {
		return err
	}
	definitions := underModelNames(config.Apiserver.OpenAPIConfig.GetDefinitions)
	v3 := config.Apiserver.OpenAPIV3Config
	config.Apiserver.OpenAPIConfig.GetDefinitions, v3.GetDefinitions, v3.Definitions = definitions, definitions, nil
	server, err := config.Complete()
	if err != nil {
		return err
	}
	return server.RunUntil(apiserver.SetupSignalHandler())
}

// underModelNames renames metrics-server's schemas, which go by Go's type
// names, to the names by which this Kubernetes looks them up.
func underModelNames(original common.GetOpenAPIDefinitions) common.GetOpenAPIDefinitions {
	return func(reference common.ReferenceCallback) map[string]common.OpenAPIDefinition {
		renamed := map[string]common.OpenAPIDefinition{}
		byModelName := func(name string) spec.Ref { return reference(util.ToRESTFriendlyName(name)) }
		for name, definition := range original(byModelName) {
			for i, dependency := range definition.Dependencies {
				definition.Dependencies[i] = util.ToRESTFriendlyName(dependency)
			}
			renamed[util.ToRESTFriendlyName(name)] = definition
		}
		return renamed
	}
}
