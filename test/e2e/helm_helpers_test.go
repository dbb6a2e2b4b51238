//go:build e2e

package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	helmcmd "helm.sh/helm/v4/pkg/cmd"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"knarr/test/lab"
)

// Under the name helm, the test binary is the real helm command.
func init() {
	if filepath.Base(os.Args[0]) != "helm" {
		return
	}
	command, err := helmcmd.NewRootCmd(os.Stdout, os.Args[1:], helmcmd.SetupLogging)
	if err != nil || command.Execute() != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

func installHelmCommand(t *testing.T, host *lab.Host) {
	t.Helper()
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	host.WriteFile("/opt/helm", string(self))
	host.Run("chmod", "+x", "/opt/helm")
}

// packChart returns a chart in testdata/charts as an archive of this version.
func packChart(t *testing.T, name, version string) []byte {
	t.Helper()
	chart, err := loader.Load(filepath.Join("testdata", "charts", name))
	if err != nil {
		t.Fatal(err)
	}
	chart.Metadata.Version = version
	path, err := chartutil.Save(chart, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	archive, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return archive
}

func chartContent(t *testing.T, name string) string {
	t.Helper()
	return "chartContent: " + base64.StdEncoding.EncodeToString(packChart(t, name, "1.0.0"))
}

// helmManifest is a HelmChart or HelmChartConfig. Each field is "name: value" on one line.
func helmManifest(kind, name string, fields ...string) string {
	return fmt.Sprintf("apiVersion: helm.cattle.io/v1\nkind: %s\nmetadata: {name: %s, namespace: default}\nspec:\n  %s\n",
		kind, name, strings.Join(fields, "\n  "))
}

// helmRelease drives one release of the probe chart, in the default namespace.
type helmRelease struct {
	t    *testing.T
	host *lab.Host
	name string
}

func (r helmRelease) named(name string) helmRelease { return helmRelease{r.t, r.host, name} }

func (r helmRelease) tryApply(manifest string) lab.Result {
	return r.host.RunCommand(lab.Command{Args: []string{"knarr", "kubectl", "apply", "-f", "-"}, Stdin: manifest})
}

func (r helmRelease) apply(manifest string) {
	r.t.Helper()
	if err := r.tryApply(manifest).Err; err != nil {
		r.t.Fatal(err)
	}
}

// chart applies a HelmChart with exactly these fields.
func (r helmRelease) chart(fields ...string) helmRelease {
	r.t.Helper()
	r.apply(helmManifest("HelmChart", r.name, fields...))
	return r
}

// probe applies a HelmChart that carries the probe chart.
func (r helmRelease) probe(fields ...string) helmRelease {
	r.t.Helper()
	return r.chart(append(fields, chartContent(r.t, "probe"))...)
}

func (r helmRelease) config(fields ...string) {
	r.t.Helper()
	r.apply(helmManifest("HelmChartConfig", r.name, fields...))
}

// await polls an object through the API, since this many waits at once cannot
// afford to start kubectl.
func (r helmRelease) await(resource schema.GroupVersionResource, namespace, what string,
	check func(*unstructured.Unstructured) error) {
	r.t.Helper()
	config := r.host.RESTConfig()
	config.QPS = -1
	objects := dynamic.NewForConfigOrDie(config).Resource(resource).Namespace(namespace)
	lab.Eventually(r.t, what+" of "+r.name, func() error {
		object, err := objects.Get(r.t.Context(), r.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return check(object)
	})
}

// awaitCondition waits for a condition, read as "TYPE=STATUS REASON: MESSAGE", to contain all that is wanted.
func (r helmRelease) awaitCondition(resource schema.GroupVersionResource, namespace, kind string, wanted ...string) {
	r.t.Helper()
	r.await(resource, namespace, "the "+kind+" condition", func(object *unstructured.Unstructured) error {
		if seen, found, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration"); found &&
			seen != object.GetGeneration() {
			return fmt.Errorf("the status is of generation %d", seen)
		}
		conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
		for _, entry := range conditions {
			if c, ok := entry.(map[string]any); ok && c["type"] == kind {
				return missing(fmt.Sprintf("%s=%s %s: %s", kind, c["status"], c["reason"], c["message"]), wanted...)
			}
		}
		return errors.New("there is none")
	})
}

func (r helmRelease) awaitChart(kind string, wanted ...string) helmRelease {
	r.t.Helper()
	r.awaitCondition(schema.GroupVersionResource{Group: "helm.cattle.io", Version: "v1", Resource: "helmcharts"},
		"default", kind, wanted...)
	return r
}

func (r helmRelease) awaitReady() helmRelease {
	r.t.Helper()
	return r.awaitChart("Ready", "Ready=True")
}

func (r helmRelease) awaitProblem(wanted ...string) helmRelease {
	r.t.Helper()
	return r.awaitChart("Ready", append(wanted, "Ready=False")...)
}

func (r helmRelease) awaitAddon(wanted ...string) {
	r.t.Helper()
	r.awaitCondition(schema.GroupVersionResource{Group: "k3s.cattle.io", Version: "v1", Resource: "addons"},
		"kube-system", "Ready", wanted...)
}

// awaitShown waits for the probe's ConfigMap to hold each KEY=VALUE.
func (r helmRelease) awaitShown(wanted ...string) helmRelease {
	r.t.Helper()
	r.await(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, "default", "the values",
		func(object *unstructured.Unstructured) error {
			data, _, _ := unstructured.NestedStringMap(object.Object, "data")
			for _, pair := range wanted {
				if key, value, _ := strings.Cut(pair, "="); data[key] != value {
					return fmt.Errorf("want %s, got %v", pair, data)
				}
			}
			return nil
		})
	return r
}

func (r helmRelease) get(kind, jsonPath string) string {
	r.t.Helper()
	return r.host.Kubectl("get", kind, r.name, "-o", "jsonpath="+jsonPath)
}

// installJob is the name of the chart's Job, in kube-system.
func (r helmRelease) installJob() string { return "default.helm-install-" + r.name }

func (r helmRelease) getJob(jsonPath string) string {
	r.t.Helper()
	return r.host.Kubectl("get", "job", "-n", "kube-system", r.installJob(), "-o", "jsonpath="+jsonPath)
}

// awaitNoneLeft waits until no object of these kinds, in any namespace, has part in its name.
func (r helmRelease) awaitNoneLeft(kinds, part string) {
	r.t.Helper()
	lab.Eventually(r.t, "the "+kinds+" of "+r.name+" to go", func() error {
		for name := range strings.FieldsSeq(r.host.Kubectl("get", kinds, "-A", "-o", "name")) {
			if strings.Contains(name, part) {
				return fmt.Errorf("%s is left", name)
			}
		}
		return nil
	})
}

func (r helmRelease) helm(args ...string) string {
	r.t.Helper()
	return r.host.Run(append([]string{"/opt/helm", "--kubeconfig", lab.KubeconfigPath}, args...)...)
}
