package live

import (
	"fmt"
	"strings"
	"testing"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

func TestLoss(t *testing.T) {
	api := newFakeAPI(t)
	// The fake gives each object its name as its UID.
	create := func(kind, name, ownerKind, owner, rest string) *Object {
		owners := ""
		if owner != "" {
			owners = fmt.Sprintf("{apiVersion: v1, kind: %s, name: %s, uid: %[2]s}", ownerKind, owner)
		}
		return api.apply(t,
			declare(t, kind, fmt.Sprintf("metadata: {name: %s, ownerReferences: [%s]}, %s", name, owners, rest)))
	}
	const templates = "spec: {volumeClaimTemplates: [{metadata: {name: data}}], " +
		"persistentVolumeClaimRetentionPolicy: {whenDeleted: %s}}"
	top, operator, keeper := create("ConfigMap", "top", "", "", ""), create("ConfigMap", "operator", "", "",
		""), create("ConfigMap", "keeper", "", "", "")
	middle := create("Secret", "middle", "ConfigMap", "top", "")
	claim := create("PersistentVolumeClaim", "claim", "Secret", "middle", "")
	deleting := create("StatefulSet", "deleting", "ConfigMap", "operator", fmt.Sprintf(templates, "Delete"))
	retaining := create("StatefulSet", "retaining", "ConfigMap", "keeper", fmt.Sprintf(templates, "Retain"))
	create("PersistentVolumeClaim", "scratch", "Pod", "pod", "")
	custom := func(uid, metadata string) *Object {
		object, err := decode(fmt.Appendf(nil, `{"apiVersion": "example.test/v1", "kind": "Database", `+
			`"metadata": {"name": "db", "namespace": "default" %s}}`, metadata))
		if err != nil {
			t.Fatal(err)
		}
		object.Object["metadata"].(map[string]any)["uid"] = uid
		return object
	}

	losses := api.cluster.NewLossChecker()
	for object, want := range map[*Object]string{
		claim: "loses data", middle: "PersistentVolumeClaim default/claim", top: "PersistentVolumeClaim default/claim",
		deleting: "whenDeleted", operator: "StatefulSet default/deleting", retaining: "", keeper: "",
		custom("db", ""): "", custom("pod", ""): "",
		custom("db", `, "finalizers": ["example.test/drop"]`):        "example.test/drop",
		custom("top", `, "annotations": {"knarr.io/prune": "true"}`): "",
	} {
		if loss, err := losses.Loss(t.Context(), object); err != nil || !strings.Contains(loss, want) ||
			want == "" && loss != "" {
			t.Errorf("%s %s: got %q (%v), want %q", object.GetKind(), object.GetUID(), loss, err, want)
		}
	}

	for _, test := range []struct {
		object      *Object
		annotations map[string]string
		want        string
	}{
		{keeper, nil, `Undo that, or annotate it knarr.io/replace: "true" to have it deleted and created again`},
		{keeper, map[string]string{k3sv1.ReplaceAnnotation: "true"}, ""},
		{claim, nil, `Undo that. Replacing it loses data: ` +
			`to accept that, annotate it knarr.io/replace: "true" and knarr.io/prune: "true"`},
		{claim, map[string]string{k3sv1.ReplaceAnnotation: "true"},
			`Undo that. Replacing it loses data: to accept that, annotate it knarr.io/prune: "true"`},
		{claim, map[string]string{k3sv1.PruneAnnotation: "true"},
			`Undo that. Replacing it loses data: to accept that, annotate it knarr.io/replace: "true"`},
		{claim, map[string]string{k3sv1.ReplaceAnnotation: "true", k3sv1.PruneAnnotation: "true"}, ""},
	} {
		if advice, err := api.cluster.replacementAdvice(t.Context(), test.annotations, test.object); err != nil ||
			advice != test.want {
			t.Errorf("%s with %v: got %q (%v), want %q", test.object.GetKind(), test.annotations, advice, err, test.want)
		}
	}
}
