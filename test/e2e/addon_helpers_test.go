//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/test/lab"
)

// deployer is a test's view of a server's manifests directory.
type deployer struct {
	*lab.Host
	t      *testing.T
	client kubernetes.Interface
	addons k3sv1.Client
}

func deployerOn(host *lab.Host) func(*testing.T) deployer {
	return func(t *testing.T) deployer {
		t.Helper()
		addons, err := k3sv1.NewClient(host.RESTConfig())
		if err != nil {
			t.Fatal(err)
		}
		return deployer{host.For(t), t, host.Client(), addons}
	}
}

func manifestPath(name string) string { return lab.ManifestsDir + "/" + name }

func documents(objects ...string) string { return strings.Join(objects, "---\n") }

// configMapYAML takes four lines. Annotations are written "key: value".
func configMapYAML(name, value string, annotations ...string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, annotations: {%s}}\ndata: {value: %q}\n",
		name, strings.Join(annotations, ", "), value)
}

func namespaceYAML(name string, annotations ...string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %s, annotations: {%s}}\n", name,
		strings.Join(annotations, ", "))
}

// crdYAML defines a kind in example.test. properties is the body of its schema.
func crdYAML(kind, properties string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: %[2]s, plural: %[1]ss}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
%[3]s`, strings.ToLower(kind), kind, properties)
}

// await waits for an Addon to be in a state with a message that has these parts.
func (d deployer) await(name string, state k3sv1.State, parts ...string) (addon *k3sv1.Addon) {
	d.t.Helper()
	lab.Eventually(d.t, fmt.Sprintf("the Addon %s to be %s", name, state), func() (err error) {
		if addon, err = d.addons.Get(d.t.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		if addon.Status.State != state {
			return fmt.Errorf("it is %s: %s", addon.Status.State, addon.Status.Message)
		}
		return missing(addon.Status.Message, parts...)
	})
	return addon
}

// rewrite saves a file and waits until that content is Ready.
func (d deployer) rewrite(name, content string) {
	d.t.Helper()
	d.WriteManifest(name+".yaml", content)
	lab.Eventually(d.t, "the new content of "+name+" to be Ready", func() error {
		addon, err := d.addons.Get(d.t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		checksum := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
		if len(addon.Status.Servers) == 0 || addon.Status.Servers[0].Checksum != checksum ||
			addon.Status.State != k3sv1.StateReady {
			return fmt.Errorf("it is %s: %s\n%s", addon.Status.State, addon.Status.Message, content)
		}
		return nil
	})
}

func (d deployer) awaitGone(what string, get func() error) {
	d.t.Helper()
	lab.Eventually(d.t, what+" to go", func() error {
		if err := get(); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it is still there (%w)", err)
		}
		return nil
	})
}

func (d deployer) awaitNoAddon(name string) {
	d.t.Helper()
	d.awaitGone("the Addon "+name, func() error {
		_, err := d.addons.Get(d.t.Context(), name, metav1.GetOptions{})
		return err
	})
}

func (d deployer) configMap(name string) (*corev1.ConfigMap, error) {
	return d.client.CoreV1().ConfigMaps("default").Get(d.t.Context(), name, metav1.GetOptions{})
}

func (d deployer) awaitValue(name, value string) (found *corev1.ConfigMap) {
	d.t.Helper()
	lab.Eventually(d.t, "the ConfigMap "+name+" to hold "+value, func() (err error) {
		if found, err = d.configMap(name); err == nil && found.Data["value"] != value {
			return fmt.Errorf("it holds %q", found.Data["value"])
		}
		return err
	})
	return found
}

func (d deployer) awaitNoConfigMap(name string) {
	d.t.Helper()
	d.awaitGone("the ConfigMap "+name, func() error {
		_, err := d.configMap(name)
		return err
	})
}

func (d deployer) assertNoConfigMap(name string) {
	d.t.Helper()
	if _, err := d.configMap(name); !apierrors.IsNotFound(err) {
		d.t.Errorf("the ConfigMap %s should not exist (%v)", name, err)
	}
}

// assertUntouched checks that an object is the same instance with the same data.
func (d deployer) assertUntouched(before *corev1.ConfigMap) {
	d.t.Helper()
	if now, err := d.configMap(before.Name); err != nil || now.UID != before.UID ||
		now.Data["value"] != before.Data["value"] {
		d.t.Errorf("the ConfigMap %s was changed or deleted: %v, %v", before.Name, now.Data, err)
	}
}

func (d deployer) awaitEvents(addon string, reasons ...string) {
	d.t.Helper()
	lab.Eventually(d.t, "events of "+addon, func() error {
		events, err := d.client.CoreV1().Events("kube-system").List(d.t.Context(),
			metav1.ListOptions{FieldSelector: "source=deploy,involvedObject.kind=Addon,involvedObject.name=" + addon})
		if err != nil {
			return err
		}
		for _, reason := range reasons {
			if !slices.ContainsFunc(events.Items, func(event corev1.Event) bool { return event.Reason == reason }) {
				return fmt.Errorf("no %s", reason)
			}
		}
		return nil
	})
}

// outlastPruneDelay returns once a removal made now has been pruned, which shows
// that the time has passed for earlier ones.
func (d deployer) outlastPruneDelay(name string) {
	d.t.Helper()
	stays := configMapYAML(name+"-stays", "x")
	d.WriteManifest(name+".yaml", documents(stays, configMapYAML(name, "x")))
	d.awaitValue(name, "x")
	d.WriteManifest(name+".yaml", stays)
	d.awaitNoConfigMap(name)
}

func (d deployer) addonCommand(arguments ...string) lab.Result {
	return d.TryRun(append([]string{"knarr", "addon"}, arguments...)...)
}
