package upstream

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubelet/config/v1beta1"
	"k8s.io/kubernetes/cmd/kubelet/app/options"
	internal "k8s.io/kubernetes/pkg/kubelet/apis/config"
	conversion "k8s.io/kubernetes/pkg/kubelet/apis/config/v1beta1"
	"k8s.io/kubernetes/pkg/kubelet/apis/config/validation"
	"k8s.io/kubernetes/pkg/kubelet/cm"
	"k8s.io/kubernetes/pkg/kubelet/eviction"
	"k8s.io/kubernetes/pkg/kubelet/stats/pidlimit"
)

// CheckKubelet says why the kubelet would refuse these JSON drop-ins and arguments. Upstream's
// command cannot be asked, as it goes on to run. The process's feature gates stay as they are.
func CheckKubelet(dropIns [][]byte, arguments []string) error {
	settings, err := mergeDropIns(dropIns)
	if err != nil {
		return err
	}
	own, flags := options.NewKubeletFlags(), newFlagSet("kubelet")
	own.AddFlags(flags)
	options.AddKubeletConfigFlags(flags, settings)
	options.AddGlobalFlags(flags)
	gatesInFiles := maps.Clone(settings.FeatureGates)
	if err := parseEach(flags, arguments); err != nil {
		return err
	}
	for name, enabled := range gatesInFiles {
		if _, given := settings.FeatureGates[name]; !given {
			settings.FeatureGates[name] = enabled
		}
	}
	_, evictionErr := eviction.ParseThresholdConfig(settings.EnforceNodeAllocatable,
		settings.EvictionHard, settings.EvictionSoft, settings.EvictionSoftGracePeriod, settings.EvictionMinimumReclaim)
	_, qosErr := cm.ParseQOSReserved(settings.QOSReserved)
	return errors.Join(
		options.ValidateKubeletFlags(own),
		validation.ValidateKubeletConfiguration(settings, feature.DefaultFeatureGate),
		evictionErr, qosErr, checkReserved(settings.KubeReserved), checkReserved(settings.SystemReserved),
		checkTLS(settings.TLSCipherSuites, settings.TLSMinVersion),
	)
}

func mergeDropIns(dropIns [][]byte) (_ *internal.KubeletConfiguration, err error) {
	merged := []byte("{}")
	for _, dropIn := range dropIns {
		merged, err = jsonpatch.MergePatch(merged, dropIn)
		if err != nil {
			return nil, err
		}
	}
	var versioned v1beta1.KubeletConfiguration
	if err := json.Unmarshal(merged, &versioned); err != nil {
		return nil, err
	}
	conversion.SetDefaults_KubeletConfiguration(&versioned)
	settings := &internal.KubeletConfiguration{}
	err = conversion.Convert_v1beta1_KubeletConfiguration_To_config_KubeletConfiguration(&versioned, settings, nil)
	return settings, err
}

// checkReserved has the rules of a function that upstream does not export.
func checkReserved(reserved map[string]string) error {
	known := []core.ResourceName{core.ResourceCPU, core.ResourceMemory, core.ResourceEphemeralStorage, pidlimit.PIDs}
	for _, name := range slices.Sorted(maps.Keys(reserved)) {
		if !slices.Contains(known, core.ResourceName(name)) {
			return fmt.Errorf("%q cannot be reserved: use one of %s", name, known)
		}
		if amount, err := resource.ParseQuantity(reserved[name]); err != nil || amount.Sign() < 0 {
			return fmt.Errorf("the reserved %s is %q, and not an amount such as 500m or 1Gi", name, reserved[name])
		}
	}
	return nil
}
