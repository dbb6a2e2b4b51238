package options

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	kubelet "k8s.io/kubelet/pkg/apis"
)

func parseNodeLabel(text string) (string, error) {
	key, value, found := strings.Cut(text, "=")
	if !found || !isLabel(key, value) {
		return "", isNot(text, "a label such as disk=ssd")
	}
	if domain, _, qualified := strings.Cut(key, "/"); qualified && !kubelet.IsKubeletLabel(key) &&
		(strings.HasSuffix("."+domain, ".kubernetes.io") || strings.HasSuffix("."+domain, ".k8s.io")) {
		return "", fmt.Errorf("%q is a label that Kubernetes does not let a node give itself: set it with kubectl label node", key)
	}
	return text, nil
}

func parseNodeTaint(text string) (string, error) {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	if !isLabel(key, value) || !slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, effect) {
		return "", isNot(text, "a taint such as gpu=true:NoSchedule, with the effect NoSchedule, PreferNoSchedule or NoExecute")
	}
	return text, nil
}

func isLabel(key, value string) bool {
	return len(validation.IsQualifiedName(key)) == 0 && len(validation.IsValidLabelValue(value)) == 0
}
