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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"knarr/internal/addon/live"
)

const policyName = "knarr-helm"

//go:embed policy.yaml
var policyText string

// policyWriter writes the policy. It lists names itself: were HelmCharts the policy's
// parameters, no Secret could be written while their CRD was not served.
type policyWriter struct {
	cluster *live.Cluster

	mutex   sync.Mutex
	applied []admissionv1.Variable
}

// chartLister returns all HelmCharts and HelmChartConfigs.
type chartLister func() ([]*helmv1.HelmChart, []*helmv1.HelmChartConfig, error)

// Install makes the policy if there is none. One that exists keeps its lists.
func (p *policyWriter) Install(ctx context.Context) error {
	target, err := p.cluster.Locate(bindingKind(), "", policyName)
	if err != nil {
		return err
	}
	binding, err := target.Get(ctx)
	if err == nil && binding == nil {
		return p.apply(ctx, lists(nil, nil))
	}
	return err
}

// Update makes the policy protect what the charts use now.
func (p *policyWriter) Update(ctx context.Context, all chartLister) error {
	// Reading under the lock keeps an older list from replacing a newer one.
	p.mutex.Lock()
	defer p.mutex.Unlock()
	charts, configs, err := all()
	if err != nil {
		return err
	}
	wanted := lists(charts, configs)
	if slices.Equal(wanted, p.applied) {
		return nil
	}
	p.applied = nil
	if err := p.apply(ctx, wanted); err != nil {
		return fmt.Errorf("write the ValidatingAdmissionPolicy %s: %w", policyName, err)
	}
	p.applied = wanted
	return nil
}

func (p *policyWriter) apply(ctx context.Context, lists []admissionv1.Variable) error {
	policy, err := policyWith(lists)
	if err != nil {
		return err
	}
	policyBody, policyErr := json.Marshal(policy)
	bindingBody, bindingErr := json.Marshal(admissionv1.ValidatingAdmissionPolicyBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: policy.APIVersion, Kind: bindingKind().Kind},
		ObjectMeta: metav1.ObjectMeta{Name: policyName},
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: policyName, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		},
	})
	if err := cmp.Or(policyErr, bindingErr); err != nil {
		return err
	}
	if _, err := p.cluster.ApplySystem(ctx, policyBody); err != nil {
		return err
	}
	_, err = p.cluster.ApplySystem(ctx, bindingBody)
	return err
}

func bindingKind() schema.GroupVersionKind {
	return admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding")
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
	return []admissionv1.Variable{
		{Name: "inputs", Expression: listLiteral(inputs)}, {Name: "releases", Expression: listLiteral(releases)},
	}
}

// listLiteral writes a list in CEL, which has Go's escapes.
func listLiteral(names sets.Set[string]) string {
	quoted := sets.List(names)
	for i, name := range quoted {
		quoted[i] = strconv.QuoteToASCII(name)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
