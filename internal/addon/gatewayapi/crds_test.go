package gatewayapi

import (
	"io"
	"log/slog"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/gateway-api/pkg/consts"
)

const routeCRD = "httproutes." + Group

func installed(name, version string, edits ...func(*metav1.ObjectMeta)) runtime.Object {
	crd := &metav1.PartialObjectMetadata{}
	crd.APIVersion, crd.Kind, crd.Name = "apiextensions.k8s.io/v1", "CustomResourceDefinition", name
	crd.Labels = map[string]string{PackagedLabel: PackagedValue}
	crd.Annotations = map[string]string{consts.BundleVersionAnnotation: version, consts.ChannelAnnotation: "standard"}
	for _, edit := range edits {
		edit(&crd.ObjectMeta)
	}
	return crd
}

// writesOf lists what Ensure writes to a cluster that has these CRDs.
func writesOf(t *testing.T, reason string, present ...runtime.Object) string {
	t.Helper()
	scheme := metadatafake.NewTestScheme()
	if err := metav1.AddMetaToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	var writes []string
	objects := dynamicfake.NewSimpleDynamicClient(runtime.NewScheme())
	objects.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		object := action.(clienttesting.CreateAction).GetObject()
		if object.(metav1.Object).GetLabels()[PackagedLabel] != PackagedValue {
			t.Errorf("%v lacks the label", object)
		}
		writes = append(writes, action.GetVerb()+" "+strings.TrimSuffix(object.(metav1.Object).GetName(), "."+Group))
		return true, object, nil
	})
	const start = "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: "
	crds := CRDs{
		Log: slog.New(slog.DiscardHandler), Objects: objects,
		Metadata: metadatafake.NewSimpleMetadataClient(scheme, present...),
		Open: func() (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(start + GatewayCRD + "\n" + start + routeCRD + "\n")), nil
		},
	}
	if err := crds.Ensure(t.Context(), reason); err != nil {
		t.Fatal(err)
	}
	return strings.Join(writes, ", ")
}

func TestEnsure(t *testing.T) {
	const now, old = consts.BundleVersion, "v1.2.0"
	for name, c := range map[string]struct{ got, want string }{
		"not needed": {writesOf(t, ""), ""},
		"needed":     {writesOf(t, "x", installed("gateways.example.com", old)), "create httproutes, create gateways"},
		"up to date": {writesOf(t, "x", installed(GatewayCRD, now), installed(routeCRD, now)), ""},
		"one lost":   {writesOf(t, "x", installed(GatewayCRD, now)), "create httproutes"},
		"older": {
			writesOf(t, "", installed(GatewayCRD, old), installed(routeCRD, old)), "update httproutes, update gateways",
		},
		"half done":  {writesOf(t, "", installed(GatewayCRD, old), installed(routeCRD, now)), "update gateways"},
		"newer":      {writesOf(t, "x", installed(GatewayCRD, old), installed(routeCRD, "v1.10.0")), ""},
		"no version": {writesOf(t, "x", installed(GatewayCRD, "latest")), ""},
	} {
		if c.got != c.want {
			t.Errorf("%s: wrote %q, want %q", name, c.got, c.want)
		}
	}
}

func TestOneCRDOfTheUserKeepsAllAsTheyAre(t *testing.T) {
	for name, edit := range map[string]func(*metav1.ObjectMeta){
		"no label":      func(m *metav1.ObjectMeta) { m.Labels = nil },
		"experimental":  func(m *metav1.ObjectMeta) { m.Annotations[consts.ChannelAnnotation] = "experimental" },
		"kubectl apply": func(m *metav1.ObjectMeta) { m.Annotations[corev1.LastAppliedConfigAnnotation] = "{}" },
		"Helm":          func(m *metav1.ObjectMeta) { m.Annotations["meta.helm.sh/release-name"] = "mesh" },
		"server-side":   func(m *metav1.ObjectMeta) { m.ManagedFields = []metav1.ManagedFieldsEntry{{Operation: "Apply"}} },
	} {
		if got := writesOf(t, "x", installed(GatewayCRD, "v1.2.0"), installed(routeCRD, "v1.2.0", edit)); got != "" {
			t.Errorf("%s: wrote %q", name, got)
		}
	}
}
