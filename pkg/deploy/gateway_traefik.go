package deploy

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"knarr/internal/addon/health"
)

// gatewayFieldManager owns spec.values of the packaged HelmChart. Unlike the
// file, which is rewritten at each start, the object keeps them.
const gatewayFieldManager = "knarr-gateway"

func helmResource(name string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "helm.cattle.io", Version: "v1", Resource: name}
}

// enablesGatewayProvider reads a HelmChartConfig, in which values overrule valuesContent.
func enablesGatewayProvider(chartConfig *unstructured.Unstructured) bool {
	path := []string{"spec", "values", "providers", "kubernetesGateway", "enabled"}
	if enabled, found, _ := unstructured.NestedBool(chartConfig.Object, path...); found {
		return enabled
	}
	text, _, _ := unstructured.NestedString(chartConfig.Object, "spec", "valuesContent")
	var values struct {
		Providers struct{ KubernetesGateway struct{ Enabled bool } }
	}
	return yaml.Unmarshal([]byte(text), &values) == nil && values.Providers.KubernetesGateway.Enabled
}

// syncTraefik leaves the values as they are after the last Gateway has gone, so
// that replacing a Gateway does not restart Traefik.
func (g *gatewayKeeper) syncTraefik(ctx context.Context, configured bool) error {
	ports, hasUsers := sets.New[int](), false
	for _, object := range g.gateways.objects() {
		var gateway struct {
			Spec struct {
				Class     string `json:"gatewayClassName"`
				Listeners []struct {
					Port int `json:"port"`
				} `json:"listeners"`
			} `json:"spec"`
		}
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &gateway)
		if err != nil || gateway.Spec.Class != traefikName {
			continue
		}
		for _, listener := range gateway.Spec.Listeners {
			ports.Insert(listener.Port)
		}
		// The chart makes its own only if the user's values, wherever they are, turn the provider on.
		if object.GetAnnotations()[health.ReleaseNameAnnotation] == traefikName {
			configured = true
			continue
		}
		hasUsers = true
		if text, err := object.MarshalJSON(); err == nil {
			g.d.noteTraefikUser(text)
		}
	}
	if !hasUsers || len(g.chart.objects()) == 0 || !g.chartConfig.synced() {
		return nil
	}
	// With the UID, this cannot bring back a HelmChart that has just been deleted.
	patch := fmt.Sprintf("{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: %s, uid: %q}, spec: {values: %s}}",
		traefikName, g.chart.objects()[0].GetUID(), gatewayValues(ports, configured))
	_, err := g.client.Resource(helmResource("helmcharts")).Namespace(metav1.NamespaceSystem).
		Patch(ctx, traefikName, types.ApplyPatchType, []byte(patch), metav1.PatchOptions{FieldManager: gatewayFieldManager})
	return err
}

// gatewayValues turns on Traefik's Gateway provider, for listeners with these ports. Traefik
// accepts a listener only on a port of its container, which the chart sets to 8000 and 8443,
// whereas most Gateways name the Service's 80 and 443. The chart's own Gateway is left out
// unless the user's values ask for the provider.
func gatewayValues(listeners sets.Set[int], configured bool) string {
	choose := func(public, charts int) int {
		if listeners.Has(public) && !listeners.Has(charts) {
			return public
		}
		return charts
	}
	return fmt.Sprintf("{providers: {kubernetesGateway: {enabled: true}}, "+
		"gateway: {enabled: %t, listeners: {web: {port: %[2]d}}}, ports: {web: {port: %[2]d}, websecure: {port: %d}}}",
		configured, choose(80, 8000), choose(443, 8443))
}
