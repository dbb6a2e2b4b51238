package helmjob

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	releases "helm.sh/helm/v4/pkg/release"
	release "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// move uninstalls the release that a change of targetNamespace has left behind,
// and records where the release is about to be. The uninstall comes first, since
// the two releases would contend for cluster-wide objects and host ports.
func (j *job) move(ctx context.Context) error {
	old, err := j.previous(ctx)
	if err != nil {
		return err
	}
	if old != nil {
		if err := old.refuseToLoseData(ctx); err != nil {
			return err
		}
		if err := j.tryNewNamespace(ctx, old); err != nil {
			return fmt.Errorf("the release stays in %s: %w", old.namespace, err)
		}
		if err := old.remove(); err != nil {
			return fmt.Errorf("the release in %s: %w", old.namespace, err)
		}
	}
	charts, err := j.charts()
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"status":{"releaseNamespace":%q}}`, j.namespace)
	_, err = charts.Patch(ctx, j.name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// removeEverywhere also uninstalls a release that has not followed its targetNamespace.
func (j *job) removeEverywhere(ctx context.Context) error {
	old, err := j.previous(ctx)
	if err == nil && old != nil {
		err = old.remove()
	}
	if err != nil {
		return err
	}
	return j.remove()
}

func (j *job) charts() (dynamic.ResourceInterface, error) {
	client, err := j.client.Factory.DynamicClient()
	if err != nil {
		return nil, err
	}
	charts := schema.GroupVersionResource{Group: "helm.cattle.io", Version: "v1", Resource: "helmcharts"}
	return client.Resource(charts).Namespace(j.chartNamespace), nil
}

// previous returns a job for the HelmChart's release in another namespace, or nil if it has none.
func (j *job) previous(ctx context.Context) (*job, error) {
	charts, err := j.charts()
	if err != nil {
		return nil, err
	}
	chart, err := charts.Get(ctx, j.name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the HelmChart: %w", err)
	}
	earlier := *j.request
	earlier.namespace, _, _ = unstructured.NestedString(chart.Object, "status", "releaseNamespace")
	if earlier.namespace == "" || earlier.namespace == j.namespace {
		return nil, nil
	}
	old, err := connect(&earlier, j.log.With("namespace", earlier.namespace))
	if err != nil {
		return nil, err
	}
	history, err := old.history()
	// A mistyped namespace may hold someone else's release of this name.
	if err != nil || !slices.ContainsFunc(history, madeByHelmChart) {
		return nil, err
	}
	return old, nil
}

// madeByHelmChart goes by a label that only a cluster's administrators can give.
func madeByHelmChart(revision *release.Release) bool {
	_, labelled := revision.Labels[hashLabel]
	return labelled
}

func (j *job) refuseToLoseData(ctx context.Context) error {
	history, err := j.history()
	if err != nil {
		return err
	}
	objects, err := j.objectsOf(slices.DeleteFunc(history, isSuperseded))
	if err != nil {
		return err
	}
	withData, err := j.holdingData(ctx, objects)
	if err != nil || len(withData) == 0 {
		return err
	}
	return RefusedError{fmt.Errorf("the release stays in %[1]s, because %[2]s holds data that cannot move: "+
		"set targetNamespace back to %[1]s, or delete the HelmChart, which uninstalls it, and create it again",
		j.namespace, describe(withData[0]))}
}

// tryNewNamespace keeps a mistake in the same edit from leaving no release at all.
func (j *job) tryNewNamespace(ctx context.Context, old *job) error {
	if !j.createNamespace {
		client, err := j.helm.KubernetesClientSet()
		if err != nil {
			return err
		}
		if _, err := client.CoreV1().Namespaces().Get(ctx, j.namespace, metav1.GetOptions{}); err != nil {
			return fmt.Errorf("%w: create it, or set createNamespace", err)
		}
	}
	if err := j.fetch(); err != nil {
		return err
	}
	chart, values, err := j.load()
	if err != nil {
		return err
	}
	install := action.NewInstall(j.helm)
	install.ReleaseName, install.Namespace, install.DryRunStrategy = j.name, j.namespace, action.DryRunServer
	// The old release still owns the cluster-wide objects.
	install.TakeOwnership = true
	result, err := install.RunWithContext(ctx, chart, values)
	if err != nil || j.takeOwnership {
		return err
	}
	rendered, err := releases.NewAccessor(result)
	if err != nil {
		return err
	}
	return j.refuseForeignObjects(rendered.Manifest(), old)
}

// refuseForeignObjects finds the objects that would stop the install once the old release has gone.
func (j *job) refuseForeignObjects(manifest string, old *job) error {
	objects, err := j.client.Build(strings.NewReader(manifest), false)
	if err != nil {
		return err
	}
	for _, object := range objects {
		current, err := liveObject(object)
		switch {
		case err != nil:
			return err
		case current == nil || j.client.owns(current):
		case !old.client.owns(current) || current.GetAnnotations()[kube.ResourcePolicyAnno] == kube.KeepPolicy:
			return fmt.Errorf("%s exists and would not be the new release's: delete it, or set takeOwnership",
				describe(object))
		}
	}
	return nil
}
