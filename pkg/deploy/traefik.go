package deploy

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/rancher/wrangler/v3/pkg/apply"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/manifests"
)

const (
	// TraefikFile is the packaged manifest's name.
	TraefikFile = "traefik.yaml"
	// traefikGroup is that of Traefik's own kinds.
	traefikGroup = "traefik.io"

	traefikName            = "traefik"
	ingressClassAnnotation = "kubernetes.io/ingress.class"
	// ingressSettleTime lets a user's own ingress controller arrive with its Ingresses.
	ingressSettleTime = time.Second
)

// traefikCandidate is what matters here of any kind.
type traefikCandidate struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta
	Spec     struct{ IngressClassName, GatewayClassName, Chart string }
}

// TraefikNeed says which of these objects, given as JSON, needs the packaged Traefik.
// It returns "" if none does, or if the cluster has the user's own Traefik or a newer one from k3s.
func TraefikNeed(objects [][]byte) string {
	var all []traefikCandidate
	for _, text := range objects {
		// Fields of other types belong to kinds that are of no interest.
		var o traefikCandidate
		_ = json.Unmarshal(text, &o)
		all = append(all, o)
	}
	hasDefault := slices.ContainsFunc(all, func(o traefikCandidate) bool {
		return o.Kind == "IngressClass" && o.Metadata.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
	})
	var reason string
	hasOwn := false
	for _, o := range all {
		isPackaged := o.Metadata.Name == traefikName && o.Metadata.Namespace == metav1.NamespaceSystem
		class := cmp.Or(o.Spec.IngressClassName, o.Metadata.Annotations[ingressClassAnnotation])
		isTraefikChart := o.Spec.Chart == traefikName || strings.HasSuffix(o.Spec.Chart, "/"+traefikName)
		switch {
		case o.Kind == "HelmChart" && isPackaged && manifests.IsNewerTraefik(o.Spec.Chart):
			// An earlier chart's CRDs would drop fields from the user's routes.
			return ""
		case o.Kind == "HelmChart" && isPackaged && o.Metadata.Annotations[apply.LabelName] == traefikName:
			return "the cluster has it already"
		case o.Kind == "IngressClass" && o.Metadata.Name == traefikName,
			o.Kind == "HelmChart" && (o.Metadata.Name == traefikName || isTraefikChart):
			hasOwn = true
		case o.Kind == "Ingress" && (class == traefikName || class == "" && !hasDefault),
			o.Kind == "Gateway" && o.Spec.GatewayClassName == traefikName,
			o.Kind == "HelmChartConfig" && isPackaged,
			o.GroupVersionKind().Group == traefikGroup:
			reason = cmp.Or(reason, "the "+o.Kind+" "+o.Metadata.Name+" needs it")
		}
	}
	if hasOwn {
		return ""
	}
	return reason
}
