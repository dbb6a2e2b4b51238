package deploy

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

const shopDeployment = "/apis/apps/v1/namespaces/shop/deployments/db"

func composeWith(mount string) string {
	return "services: {db: {image: db, volumes: ['" + mount + "']}}\n"
}

// runShop stores the Deployment of the project shop, and a pod of it.
func (r *fixture) runShop(mount string, phase corev1.PodPhase) {
	r.save("shop/compose", composeWith(mount))
	objects := source.Scan(r.root, nil).Files["shop.compose"].Objects
	var deployment appsv1.Deployment
	r.must(json.Unmarshal(objects[len(objects)-1].JSON, &deployment))
	live.SetOwner(&deployment, "shop.compose")
	pod := corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	pod.Namespace, pod.Name, pod.Spec.RestartPolicy, pod.Status.Phase = "shop", "db-1", corev1.RestartPolicyAlways, phase
	r.stored[shopDeployment], _ = json.Marshal(deployment)
	r.storePods(pod)
}

func (r *fixture) storePods(pods ...corev1.Pod) {
	list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Items: pods}
	r.stored["/api/v1/pods"], _ = json.Marshal(list)
}

func TestARenamedProjectWaitsForItsOldWriters(t *testing.T) {
	for name, test := range map[string]struct {
		mount, renamed        string
		copied, pruned, ended bool
		waitsFor              string
	}{
		"in the folder":     {mount: "./data:/data", waitsFor: "./data"},
		"elsewhere":         {mount: "/srv/db:/data", waitsFor: "/srv/db"},
		"still stopping":    {mount: "./data:/data", pruned: true, waitsFor: "./data"},
		"in the same claim": {mount: "/data", renamed: composeWith("/data") + "x-knarr: {namespace: shop}", waitsFor: "the claim"},
		"with new volumes":  {mount: "/data"},
		"with its name":     {mount: "./data:/data", renamed: composeWith("./data:/data") + "name: shop"},
		"with other data":   {mount: "./data:/data", renamed: composeWith("./other:/data")},
		"read-only":         {mount: "/srv/db:/data:ro"},
		"a device":          {mount: "/dev/dri:/dev/dri"},
		"ended":             {mount: "./data:/data", ended: true},
		"a copy":            {mount: "./data:/data", copied: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t)
			phase := corev1.PodRunning
			if test.ended {
				phase = corev1.PodFailed
			}
			r.runShop(test.mount, phase)
			if !test.copied {
				r.must(os.Rename(filepath.Join(r.root, "shop"), filepath.Join(r.root, "store")))
			}
			if test.pruned {
				delete(r.stored, shopDeployment)
			}
			r.save("store/compose", cmp.Or(test.renamed, composeWith(test.mount)))
			status, again := r.pass("store.compose")
			if test.waitsFor != "" {
				if !strings.Contains(status.Message, "shop/db-1 still writes to "+test.waitsFor) || len(r.writers) > 0 ||
					status.State != k3sv1.StateWaiting || again > slowestRetry {
					t.Fatalf("it is %s (%s) after %q, and due in %s", status.State, status.Message, r.writers, again)
				}
				r.storePods()
				status, _ = r.pass("store.compose")
			}
			if len(r.writers) == 0 {
				t.Errorf("nothing was applied: %s", status.Message)
			}
		})
	}
}
