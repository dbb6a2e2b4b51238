package upstream

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	extensionsscheme "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/scheme"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/cel/openapi/resolver"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/controller-manager/pkg/clientbuilder"
	"k8s.io/klog/v2"
	"k8s.io/kube-openapi/pkg/validation/spec"
	manager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"
	accounts "k8s.io/kubernetes/pkg/controller/serviceaccount"
	"k8s.io/kubernetes/pkg/controller/validatingadmissionpolicystatus"
	"k8s.io/kubernetes/pkg/generated/openapi"
	"k8s.io/kubernetes/pkg/serviceaccount"
)

// schemasLife spans the checks of policies that are applied together.
const schemasLife = 3 * time.Second

// tokenBuilder reads the token controller's files at once, so that a bad one stops the start. Upstream does not
// export a way to build this controller.
func tokenBuilder(common manager.ControllerContext, root clientbuilder.ControllerClientBuilder) (buildFunc, error) {
	const clientName = "tokens-controller"
	settings := common.ComponentConfig.SAController
	if settings.ServiceAccountKeyFile == "" {
		return func(context.Context, manager.ControllerContext) (func(context.Context), error) { return nil, nil }, nil
	}
	key, err := keyutil.PrivateKeyFromFile(settings.ServiceAccountKeyFile)
	if err != nil {
		return nil, fmt.Errorf("reading --service-account-private-key-file: %w", err)
	}
	generator, err := serviceaccount.JWTTokenGenerator(serviceaccount.LegacyIssuer, key)
	if err != nil {
		return nil, fmt.Errorf("using --service-account-private-key-file: %w", err)
	}
	config, err := root.Config(clientName)
	if err != nil {
		return nil, err
	}
	options := accounts.TokensControllerOptions{TokenGenerator: generator, RootCA: config.CAData}
	if settings.RootCAFile != "" {
		options.RootCA, err = os.ReadFile(settings.RootCAFile)
		if err == nil {
			_, err = cert.ParseCertsPEM(options.RootCA)
		}
		if err != nil {
			return nil, fmt.Errorf("reading --root-ca-file: %w", err)
		}
	}
	return func(ctx context.Context, common manager.ControllerContext) (func(context.Context), error) {
		client, err := root.Client(clientName)
		if err != nil {
			return nil, err
		}
		core := common.InformerFactory.Core().V1()
		controller, err := accounts.NewTokensController(
			klog.FromContext(ctx), core.ServiceAccounts(), core.Secrets(), client, options)
		return func(ctx context.Context) { controller.Run(ctx, int(settings.ConcurrentSATokenSyncs)) }, err
	}, nil
}

// buildPolicyStatus makes the controller that checks the types in ValidatingAdmissionPolicies. Upstream's way of
// building it would keep the schemas of all built-in kinds for good.
func buildPolicyStatus(_ context.Context, common manager.ControllerContext) (func(context.Context), error) {
	const name = names.ValidatingAdmissionPolicyStatusController
	discovery, err := common.ClientBuilder.DiscoveryClient(name)
	if err != nil {
		return nil, err
	}
	client, err := common.NewClient(name)
	if err != nil {
		return nil, err
	}
	schemas := &onDemandSchemas{custom: &resolver.ClientDiscoveryResolver{Discovery: discovery}}
	controller, err := validatingadmissionpolicystatus.NewController(
		common.InformerFactory.Admissionregistration().V1().ValidatingAdmissionPolicies(),
		client.AdmissionregistrationV1().ValidatingAdmissionPolicies(),
		&validating.TypeChecker{SchemaResolver: schemas, RestMapper: common.RESTMapper})
	workers := int(common.ComponentConfig.ValidatingAdmissionPolicyStatusController.ConcurrentPolicySyncs)
	return func(ctx context.Context) { controller.Run(ctx, workers) }, err
}

// onDemandSchemas holds the schemas of the built-in kinds only while they are in use.
type onDemandSchemas struct {
	custom resolver.SchemaResolver

	mu      sync.Mutex
	builtIn *resolver.DefinitionsSchemaResolver
	expiry  *time.Timer
}

func (s *onDemandSchemas) ResolveSchema(kind schema.GroupVersionKind) (*spec.Schema, error) {
	return s.load().Combine(s.custom).ResolveSchema(kind)
}

func (s *onDemandSchemas) load() *resolver.DefinitionsSchemaResolver {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.builtIn == nil {
		s.builtIn = resolver.NewDefinitionsSchemaResolver(
			openapi.GetOpenAPIDefinitions, scheme.Scheme, extensionsscheme.Scheme)
		s.expiry = time.AfterFunc(schemasLife, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.builtIn = nil
		})
	}
	s.expiry.Reset(schemasLife)
	return s.builtIn
}
