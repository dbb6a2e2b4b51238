package helm

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	"sigs.k8s.io/yaml"
)

const name = "knarr-helm"

//go:embed policy.yaml
var policyText string

// policyGuard writes the policy. It lists names itself: were HelmCharts the policy's
// parameters, no Secret could be written while their CRD was not served.
type policyGuard struct {
	Client admissionclient.AdmissionregistrationV1Interface

	mutex   sync.Mutex
	applied []admissionv1.Variable
}

// chartLister returns all HelmCharts and HelmChartConfigs.
type chartLister func() ([]*helmv1.HelmChart, []*helmv1.HelmChartConfig, error)

// Install makes the policy if there is none. One that exists keeps its lists.
func (g *policyGuard) Install(ctx context.Context) error {
	_, err := g.Client.ValidatingAdmissionPolicyBindings().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return g.apply(ctx, lists(nil, nil))
	}
	return err
}

// Update makes the policy protect what the charts use now.
func (g *policyGuard) Update(ctx context.Context, all chartLister) error {
	// Reading under the lock keeps an older list from replacing a newer one.
	g.mutex.Lock()
	defer g.mutex.Unlock()
	charts, configs, err := all()
	if err != nil {
		return err
	}
	wanted := lists(charts, configs)
	if slices.Equal(wanted, g.applied) {
		return nil
	}
	g.applied = nil
	if err := g.apply(ctx, wanted); err != nil {
		return fmt.Errorf("write the ValidatingAdmissionPolicy %s: %w", name, err)
	}
	g.applied = wanted
	return nil
}

func (g *policyGuard) apply(ctx context.Context, lists []admissionv1.Variable) error {
	policy, err := policyWith(lists)
	if err != nil {
		return err
	}
	policyBody, policyErr := json.Marshal(policy)
	bindingBody, bindingErr := json.Marshal(admissionv1.ValidatingAdmissionPolicyBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: policy.APIVersion, Kind: "ValidatingAdmissionPolicyBinding"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}},
	})
	if err := cmp.Or(policyErr, bindingErr); err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: "knarr", Force: new(true)}
	if _, err := g.Client.ValidatingAdmissionPolicies().Patch(ctx, name, types.ApplyPatchType, policyBody, options); err != nil {
		return err
	}
	_, err = g.Client.ValidatingAdmissionPolicyBindings().Patch(ctx, name, types.ApplyPatchType, bindingBody, options)
	return err
}

func policyWith(lists []admissionv1.Variable) (*admissionv1.ValidatingAdmissionPolicy, error) {
	var policy admissionv1.ValidatingAdmissionPolicy
	if err := yaml.UnmarshalStrict([]byte(policyText), &policy); err != nil {
		return nil, err
	}
	policy.Spec.Variables = slices.Concat(lists, policy.Spec.Variables)
	return &policy, nil
}

// lists names each object or release as RESOURCE/NAMESPACE/NAME. Logins are left
// out: they decide whether a download works, but not what it brings.
func lists(charts []*helmv1.HelmChart, configs []*helmv1.HelmChartConfig) []admissionv1.Variable {
	inputs, releases := sets.New[string](), sets.New[string]()
	addValues := func(namespace string, secrets []helmv1.SecretSpec) {
		for _, secret := range secrets {
			inputs.Insert("secrets/" + namespace + "/" + secret.Name)
		}
	}
	for _, chart := range charts {
		addValues(chart.Namespace, chart.Spec.ValuesSecrets)
		if authorities := chart.Spec.RepoCAConfigMap; authorities != nil {
			inputs.Insert("configmaps/" + chart.Namespace + "/" + authorities.Name)
		}
		store := "secrets/"
		if chart.Spec.Driver == "configmap" {
			store = "configmaps/"
		}
		releases.Insert(store + cmp.Or(chart.Spec.TargetNamespace, chart.Namespace) + "/" + chart.Name)
	}
	for _, config := range configs {
		addValues(config.Namespace, config.Spec.ValuesSecrets)
	}
	return []admissionv1.Variable{{Name: "inputs", Expression: listLiteral(inputs)}, {Name: "releases", Expression: listLiteral(releases)}}
}

// listLiteral writes a list in CEL, which has Go's escapes.
func listLiteral(names sets.Set[string]) string {
	quoted := sets.List(names)
	for i, name := range quoted {
		quoted[i] = strconv.QuoteToASCII(name)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
