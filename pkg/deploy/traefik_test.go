package deploy

import (
	"testing"

	"github.com/rancher/wrangler/v3/pkg/apply"
)

func TestTraefikNeed(t *testing.T) {
	const (
		classless = `{"kind":"Ingress","metadata":{"name":"a"}}`
		classed   = `{"kind":"Ingress","metadata":{"name":"a"},"spec":{"ingressClassName":"traefik"}}`
		nginx     = `{"kind":"IngressClass","metadata":{"name":"nginx",` +
			`"annotations":{"ingressclass.kubernetes.io/is-default-class":"true"}}}`
		ofK3s = `{"kind":"HelmChart","metadata":{"name":"traefik","namespace":"kube-system","annotations":{"` +
			apply.LabelName + `":"traefik"}},"spec":{"chart":"https://%{KUBERNETES_API}%/static/charts/traefik-`
	)
	for name, c := range map[string]struct {
		objects []string
		needed  bool
	}{
		"k3s's older chart": {[]string{ofK3s + `40.1.5+up40.1.0.tgz"}}`}, true},
		"k3s's newer chart": {[]string{classed, ofK3s + `99.0.1+up99.0.0.tgz"}}`}, false},
		"its class":         {[]string{classed, nginx}, true},
		"its class in an annotation": {[]string{
			`{"kind":"Ingress","metadata":{"annotations":{"kubernetes.io/ingress.class":"traefik"}}}`, nginx,
		}, true},
		"its Gateway":             {[]string{`{"kind":"Gateway","spec":{"gatewayClassName":"traefik"}}`}, true},
		"another's Gateway":       {[]string{`{"kind":"Gateway","spec":{"gatewayClassName":"istio"}}`}, false},
		"another class":           {[]string{`{"kind":"Ingress","spec":{"ingressClassName":"nginx"}}`}, false},
		"no class":                {[]string{classless}, true},
		"no class, but a default": {[]string{classless, nginx}, false},
		"a config elsewhere": {
			[]string{`{"kind":"HelmChartConfig","metadata":{"name":"traefik","namespace":"edge"}}`}, false,
		},
		"the user's class": {[]string{classed, `{"kind":"IngressClass","metadata":{"name":"traefik"}}`}, false},
		"the user's chart": {
			[]string{classed, `{"kind":"HelmChart","spec":{"chart":"oci://example.com/traefik"}}`}, false,
		},
	} {
		var objects [][]byte
		for _, text := range c.objects {
			objects = append(objects, []byte(text))
		}
		if reason := TraefikNeed(objects); (reason != "") != c.needed {
			t.Errorf("%s: got %q", name, reason)
		}
	}
}
