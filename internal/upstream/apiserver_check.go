package upstream

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/apis/apiserver/install"
	"k8s.io/apiserver/pkg/audit/policy"
	"k8s.io/pod-security-admission/admission/api/load"
	"k8s.io/pod-security-admission/admission/api/validation"
)

// CheckAPIServer says why the apiserver would refuse its arguments. It sets the process's feature gates.
func CheckAPIServer(ctx context.Context, arguments []string) error {
	s, err := NewAPIServer(arguments)
	if err != nil {
		return err
	}
	if err := s.options.GenericServerRunOptions.ComponentGlobalsRegistry.Set(); err != nil {
		return err
	}
	completed, err := s.options.Complete(ctx)
	if err != nil {
		return err
	}
	_, authenticationErr := completed.Authentication.ToAuthenticationConfig()
	serving := completed.SecureServing
	tlsErr := checkTLS(serving.CipherSuites, serving.MinTLSVersion)
	return errors.Join(append(completed.Validate(), authenticationErr, tlsErr)...)
}

// CheckAuditPolicy reads the file as the apiserver does.
func CheckAuditPolicy(path string) error {
	_, err := policy.LoadPolicyFromFile(path)
	return err
}

// CheckAdmission reads an AdmissionConfiguration, and the settings of Pod Security in it.
func CheckAdmission(path string) error {
	const plugin = "PodSecurity"
	scheme := runtime.NewScheme()
	install.Install(scheme)
	provider, err := admission.ReadAdmissionConfiguration([]string{plugin}, path, scheme)
	if err != nil {
		return err
	}
	text, err := provider.ConfigFor(plugin)
	if err != nil {
		return err
	}
	settings, err := load.LoadFromReader(text)
	if err != nil {
		return err
	}
	return validation.ValidatePodSecurityConfiguration(settings).ToAggregate()
}
