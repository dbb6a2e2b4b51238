package v1

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	// AddonConfigKind is the name in manifests.
	AddonConfigKind = "AddonConfig"
	// AddonConfigResource is the name in the API's paths.
	AddonConfigResource = "addonconfigs"
	// DefaultAddonConfig is the name of the one that covers every Addon.
	DefaultAddonConfig = "default"
)

// AddonConfig adapts the files of the manifests directory to one cluster.
type AddonConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec AddonConfigSpec `json:"spec"`
}

// AddonConfigSpec says what to change in the files that an AddonConfig covers.
type AddonConfigSpec struct {
	// Directory, if set, covers all files below it in place of the Addon that has the config's name.
	Directory string `json:"directory,omitempty"`
	// Variables overrule VariablesFrom, in which a later source overrules an earlier one.
	Variables     map[string]string `json:"variables,omitempty"`
	VariablesFrom []VariableSource  `json:"variablesFrom,omitempty"`
	// Namespace is where the objects are installed.
	Namespace   string `json:"namespace,omitempty"`
	PodSettings `json:",inline"`
	// ServiceAccount makes every change, so that its rights limit the files.
	ServiceAccount *ServiceAccountReference `json:"serviceAccount,omitempty"`
	// RestartOnChange replaces a workload's pods when a ConfigMap or Secret that they use changes.
	RestartOnChange *bool `json:"restartOnChange,omitempty"`
}

// VariableSource is a ConfigMap or Secret, each of whose keys is a variable.
type VariableSource struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Optional says not to wait for the object.
	Optional bool `json:"optional,omitempty"`
}

// ServiceAccountReference names a ServiceAccount.
type ServiceAccountReference struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// PodSettings are the changes to every pod.
type PodSettings struct {
	NodeSelector     map[string]string   `json:"nodeSelector,omitempty"`
	Tolerations      []corev1.Toleration `json:"tolerations,omitempty"`
	RegistryRewrites []RegistryRewrite   `json:"registryRewrites,omitempty"`
	Proxy            *Proxy              `json:"proxy,omitempty"`
}

// RegistryRewrite replaces the start of an image's full name.
type RegistryRewrite struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Proxy holds the values of the usual environment variables.
type Proxy struct {
	HTTPProxy  string   `json:"httpProxy,omitempty"`
	HTTPSProxy string   `json:"httpsProxy,omitempty"`
	NoProxy    []string `json:"noProxy,omitempty"`
}

// AddonConfigList is a list of AddonConfigs.
type AddonConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []AddonConfig `json:"items"`
}

// DeepCopy returns a copy that shares nothing.
func (c *AddonConfig) DeepCopy() *AddonConfig {
	copied := *c
	copied.ObjectMeta = *c.ObjectMeta.DeepCopy()
	spec := &copied.Spec
	spec.Variables, spec.VariablesFrom = maps.Clone(spec.Variables), slices.Clone(spec.VariablesFrom)
	spec.NodeSelector, spec.RegistryRewrites = maps.Clone(spec.NodeSelector), slices.Clone(spec.RegistryRewrites)
	spec.Tolerations = slices.Clone(spec.Tolerations)
	for i := range spec.Tolerations {
		spec.Tolerations[i] = *spec.Tolerations[i].DeepCopy()
	}
	if spec.Proxy != nil {
		spec.Proxy = new(*spec.Proxy)
		spec.Proxy.NoProxy = slices.Clone(spec.Proxy.NoProxy)
	}
	if spec.ServiceAccount != nil {
		spec.ServiceAccount = new(*spec.ServiceAccount)
	}
	if spec.RestartOnChange != nil {
		spec.RestartOnChange = new(*spec.RestartOnChange)
	}
	return &copied
}

// DeepCopyObject implements runtime.Object.
func (c *AddonConfig) DeepCopyObject() runtime.Object { return c.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *AddonConfigList) DeepCopyObject() runtime.Object {
	copied := &AddonConfigList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		copied.Items = append(copied.Items, *l.Items[i].DeepCopy())
	}
	return copied
}
