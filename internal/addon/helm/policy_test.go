package helm

import (
	"context"
	"strings"
	"testing"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/cel/environment"
)

// compile prepares the policy as the apiserver does.
func compile(t *testing.T, charts []*helmv1.HelmChart, configs []*helmv1.HelmChartConfig) validating.Validator {
	t.Helper()
	policy, err := policyWith(lists(charts, configs))
	if err != nil {
		t.Fatal(err)
	}
	compiler, err := cel.NewCompositedCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
	if err != nil {
		t.Fatal(err)
	}
	options := cel.OptionalVariableDeclarations{HasAuthorizer: true}
	for _, variable := range policy.Spec.Variables {
		result := compiler.CompileAndStoreVariable(&validating.Variable{Name: variable.Name,
			Expression: variable.Expression}, options, environment.NewExpressions)
		if result.Error != nil {
			t.Fatalf("%s: %v", variable.Name, result.Error)
		}
	}
	conditions := func(all ...cel.ExpressionAccessor) cel.ConditionEvaluator {
		return compiler.CompileCondition(all, options, environment.NewExpressions)
	}
	validation := &validating.ValidationCondition{Expression: policy.Spec.Validations[0].Expression}
	return validating.NewValidator(conditions(validation), nil, conditions(), conditions(), nil, nil)
}

// change is a request. Its target is RESOURCE/NAMESPACE/NAME, and the rest are labels.
type change struct {
	operation             admission.Operation
	target, before, after string
}

// admitted asks for a user who has only this verb in kube-system.
func (c change) admitted(t *testing.T, validator validating.Validator, verb string) bool {
	t.Helper()
	parts := strings.Split(c.target, "/")
	resource := schema.GroupVersionResource{Version: "v1", Resource: parts[0]}
	if strings.HasPrefix(resource.Resource, "helm") {
		resource.Group = helmv1.SchemeGroupVersion.Group
	}
	object := func(text string, absentOn admission.Operation) runtime.Object {
		set, err := labels.ConvertSelectorToLabelsMap(text)
		if err != nil {
			t.Fatal(err)
		}
		if c.operation == absentOn {
			return nil
		}
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: parts[1], Name: parts[2], Labels: set}}
	}
	after, before := object(c.after, admission.Delete), object(c.before, admission.Create)
	attributes := &admission.VersionedAttributes{Attributes: admission.NewAttributesRecord(after, before,
		schema.GroupVersionKind{},
		parts[1], parts[2], resource, "", c.operation, nil, false, &user.DefaultInfo{Name: "someone"})}
	attributes.VersionedObject.Set(after)
	attributes.VersionedOldObject.Set(before)
	rights := authorizer.AuthorizerFunc(func(_ context.Context, asked authorizer.Attributes) (authorizer.Decision,
		string, error) {
		if asked.GetNamespace() != metav1.NamespaceSystem || asked.GetVerb() == verb &&
			asked.GetResource() == resource.Resource && asked.GetAPIGroup() == resource.Group {
			return authorizer.DecisionAllow, "", nil
		}
		return authorizer.DecisionNoOpinion, "", nil
	})
	decision := validator.Validate(t.Context(), resource, attributes, nil, nil, celconfig.RuntimeCELCostBudget,
		rights).Decisions[0]
	if decision.Evaluation == validating.EvalError {
		t.Fatalf("%v: %s", c, decision.Message)
	}
	return decision.Action == validating.ActionAdmit
}

func TestPolicy(t *testing.T) {
	web := metav1.ObjectMeta{Namespace: "apps", Name: "web"}
	validator := compile(t, []*helmv1.HelmChart{
		{ObjectMeta: web, Spec: helmv1.HelmChartSpec{
			ValuesSecrets:   []helmv1.SecretSpec{{Name: "values"}, {Name: "\"] + ['\\\né😀"}},
			RepoCAConfigMap: &corev1.LocalObjectReference{Name: "ca"},
			AuthSecret:      &corev1.LocalObjectReference{Name: "login"},
		}},
		{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "db"},
			Spec: helmv1.HelmChartSpec{TargetNamespace: "data", Driver: "configmap"}},
	}, []*helmv1.HelmChartConfig{
		{ObjectMeta: web, Spec: helmv1.HelmChartConfigSpec{ValuesSecrets: []helmv1.SecretSpec{{Name: "more"}}}},
	})

	const record = "owner=helm,name=web"
	for request, guarded := range map[change]bool{
		{admission.Create, "secrets/apps/values", "", ""}:                     true,
		{admission.Update, "secrets/apps/more", "", ""}:                       true,
		{admission.Delete, "configmaps/apps/ca", "", ""}:                      true,
		{admission.Create, "secrets/apps/any", "", record}:                    true,
		{admission.Update, "secrets/apps/any", "", record}:                    true,
		{admission.Update, "secrets/apps/any", record, ""}:                    true,
		{admission.Delete, "secrets/apps/any", record, ""}:                    true,
		{admission.Create, "configmaps/data/any", "", "owner=helm,name=db"}:   true,
		{admission.Update, "helmcharts/apps/web", "", ""}:                     true,
		{admission.Create, "helmchartconfigs/other/any", "", ""}:              true,
		{admission.Update, "secrets/apps/login", "", ""}:                      false,
		{admission.Update, "configmaps/apps/values", "", ""}:                  false,
		{admission.Create, "secrets/other/values", "", record}:                false,
		{admission.Create, "secrets/apps/any", "", "owner=helm,name=another"}: false,
		{admission.Delete, "secrets/apps/any", "owner=helm", ""}:              false,
	} {
		if got := request.admitted(t, validator, "get"); got == guarded {
			t.Errorf("%v by an editor: admitted is %t", request, got)
		}
		if !request.admitted(t, validator, strings.ToLower(string(request.operation))) {
			t.Errorf("%v is refused to an administrator", request)
		}
	}
	if !(change{operation: admission.Update, target: "secrets/apps/values"}).admitted(t, validator, "patch") {
		t.Error("the right to patch is not enough for an update")
	}
}

func TestPolicyBeforeAnyChart(t *testing.T) {
	validator := compile(t, nil, nil)
	own := change{operation: admission.Create, target: "secrets/apps/any", after: "owner=helm,name=web"}
	if !own.admitted(t, validator, "get") {
		t.Error("an editor cannot store a release of their own")
	}
	own.after += ",helmcharts.helm.cattle.io/configHash=1"
	if own.admitted(t, validator, "get") {
		t.Error("an editor can store a release that looks like a HelmChart's")
	}
}
