package handover

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"knarr/internal/addon/live"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestIsPackaged(t *testing.T) {
	for file, want := range map[[2]string]bool{
		{"ccm.yaml"}: true, {"metrics-server/auth-reader.yaml"}: true,
		{"gateway-api-crd.yaml", "chart: " + staticCharts + "gateway-api-crd-1.6.103.tgz"}: true,
		{"gateway-api-crd.yaml", "kind: CustomResourceDefinition"}:                         false,
		{"traefik.yaml.skip"}: false, {"mine/traefik.yaml"}: false, {"metrics-server/mine.yaml"}: false,
	} {
		if got := IsPackaged(file[0], []byte(file[1])); got != want {
			t.Errorf("%q: got %v", file, got)
		}
	}
}

func TestOnlyPackagedObjectsAreDeleted(t *testing.T) {
	for object, want := range map[[3]string]bool{
		{"local-storage.yaml", "Deployment"}: true, {"local-storage.yaml", "StorageClass"}: false,
		{"local-storage.yaml", "PersistentVolumeClaim"}: false, {"ccm.yaml", "Namespace"}: false,
		{"mine/local-storage.yaml", "Deployment"}: false, {"coredns.yaml", "Deployment"}: false,
		{"metrics-server/metrics-apiservice.yaml", "APIService"}: true, {"metrics-server/mine.yaml", "Service"}: false,
		{"metrics-server/aggregated-metrics-reader.yaml", "ClusterRole", "system:aggregated-metrics-reader"}: false,
		{"traefik.yaml", "HelmChart", "traefik-crd"}:                                                         false, {"gateway-api-crd.yaml", "CustomResourceDefinition"}: false,
	} {
		addon := &k3sv1.Addon{Spec: k3sv1.AddonSpec{Source: "/data/k3s/server/manifests/" + object[0]}}
		if got := isReplaced(packagedFileOf(addon), k3sv1.ObjectReference{Kind: object[1], Name: object[2]}); got != want {
			t.Errorf("%q: got %v", object, got)
		}
	}
}

func TestTheUsersTraefikIsLeftAlone(t *testing.T) {
	ownedBy := func(addon string) *helmv1.HelmChart {
		return parse[helmv1.HelmChart](t, `{metadata: {name: traefik-crd, namespace: kube-system,
			labels: {objectset.rio.cattle.io/hash: a}, annotations: {objectset.rio.cattle.io/owner-name: `+addon+`,
			objectset.rio.cattle.io/owner-gvk: "k3s.cattle.io/v1, Kind=Addon"}},
			spec: {chart: "`+staticCharts+`traefik-crd-40.1.4+up40.1.0.tgz"}}`)
	}
	dir := t.TempDir()
	c := &cluster{skipped: skippedIn(dir)}
	if !c.holdsOnlyCRDs(ownedBy("traefik")) || c.holdsOnlyCRDs(ownedBy("my-traefik")) {
		t.Error("k3s's chart is not told from the user's copy")
	}
	err := errors.Join(os.Mkdir(dir+"/a", 0o700), os.WriteFile(filepath.Join(dir, "a/traefik.yaml.skip"), nil, 0o600))
	if c.skipped = skippedIn(dir); err != nil || c.holdsOnlyCRDs(ownedBy("traefik")) {
		t.Errorf("a skipped chart would be dropped: %v", err)
	}
}

func TestKindsOf(t *testing.T) {
	var got []string
	for _, kind := range kindsOf(parse[k3sv1.Addon](t,
		`metadata: {annotations: {`+live.KindsAnnotation+`: "/v1, Kind=Service;;a/b/c, Kind=X;apps/v1, Kind=Deployment"}}`)) {
		got = append(got, kind.GroupVersion().String()+" "+kind.Kind)
	}
	if !slices.Equal(got, []string{"v1 Service", "apps/v1 Deployment"}) {
		t.Errorf("got %q", got)
	}
}

func TestWithoutK3s(t *testing.T) {
	got := withoutK3s(parse[corev1.Node](t, `metadata: {
		finalizers: [wrangler.cattle.io/node, example.com/own, wrangler.cattle.io/managed-etcd-controller],
		labels: {egress.k3s.io/cluster: "true", svccontroller.k3s.cattle.io/enablelb: "true"},
		annotations: {k3s.io/node-args: a, k3s.io/external-ip: b, etcd.k3s.cattle.io/node-name: c, hostname: d}}`))
	want := parse[corev1.Node](t, `metadata: {finalizers: [example.com/own],
		labels: {svccontroller.k3s.cattle.io/enablelb: "true"}, annotations: {k3s.io/external-ip: b, hostname: d}}`)
	if !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("got %+v", got.ObjectMeta)
	}
}

func TestNodeOfAVolume(t *testing.T) {
	nodes := *parse[[]corev1.Node](t, `[{metadata: {name: one, labels: {host: a}}},
		{metadata: {name: two, labels: {host: b}}}, {metadata: {name: three, labels: {host: b}}}]`)
	for host, want := range map[string]string{"a": "one", "b": "", "c": ""} {
		pv := parse[corev1.PersistentVolume](t, `spec: {nodeAffinity: {required: {nodeSelectorTerms: `+
			`[{matchExpressions: [{key: host, operator: In, values: [`+host+`]}]}]}}}`)
		if got := nodeOf(pv, nodes); got != want {
			t.Errorf("%s: got %q", host, got)
		}
	}
}

func TestWebhooksThatStopKnarr(t *testing.T) {
	const service, all = "clientConfig: {service: {name: a}}, ", `rules: [{operations: ["*"], apiGroups: ["*"], resources: `
	for hook, want := range map[string]bool{
		service + all + `["*"]}]`:                                          false,
		service + all + `[clusterrolebindings]}], objectSelector: {}`:      false,
		service + all + `[pods]}]`:                                         true,
		service + all + `["*"], scope: Namespaced}]`:                       true,
		service + all + `["*"]}], failurePolicy: Ignore`:                   true,
		service + all + `["*"]}], objectSelector: {matchLabels: {a: b}}`:   true,
		`clientConfig: {url: "https://example.com"}, ` + all + `["*/*"]}]`: true,
	} {
		if got := letsKnarrStart(*parse[admissionv1.ValidatingWebhook](t, "{"+hook+"}")); got != want {
			t.Errorf("%s: got %v", hook, got)
		}
	}
}
