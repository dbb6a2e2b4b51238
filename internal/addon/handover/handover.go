// Package handover makes the objects of a cluster that was k3s's into knarr's.
// Every step may be repeated, and several servers may take it at once.
package handover

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"knarr/internal/addon/live"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/pkg/daemons/config"
)

const (
	addonCRD = "addons.k3s.cattle.io"
	// pendingAnnotation holds the Stage, on the Addon CRD.
	pendingAnnotation = "knarr.io/handover-pending"
)

// Stage is what is yet to be handed over.
type Stage string

// The stages.
const (
	// Objects calls for Run, and then for Finish.
	Objects Stage = "objects"
	// Nodes calls for Finish.
	Nodes Stage = "nodes"
	// Nothing is also the stage of a cluster that never was k3s's.
	Nothing Stage = ""
)

// Begin knows a cluster of k3s's by its Addon CRD, and so must come before
// knarr's own is applied. In any other cluster it makes one request.
func Begin(ctx context.Context, api *rest.Config) (Stage, error) {
	objects, err := dynamic.NewForConfig(api)
	if err != nil {
		return Nothing, err
	}
	found, err := objects.Resource(live.CRDs()).Get(ctx, addonCRD, metav1.GetOptions{})
	if err != nil {
		return Nothing, kubeclient.IgnoreNotFound(err)
	}
	crd, err := convert[apiextv1.CustomResourceDefinition](found)
	switch {
	case err != nil:
		return Nothing, err
	case crd.Annotations[pendingAnnotation] != "":
		return Stage(crd.Annotations[pendingAnnotation]), nil
	case slices.ContainsFunc(crd.Spec.Versions, listsObjects):
		return Nothing, nil
	}
	return Objects, mark(ctx, objects, live.CRDs(), crd, marks{Annotations: changes{pendingAnnotation: new(string(Objects))}})
}

// listsObjects tells knarr's Addons from k3s's, which have no status.
func listsObjects(version apiextv1.CustomResourceDefinitionVersion) bool {
	_, found := version.Schema.OpenAPIV3Schema.Properties["status"].Properties["objects"]
	return found
}

// Run returns once the objects are handed over. Until then, neither the deployer nor the Helm controller may run.
func Run(ctx context.Context, log *slog.Logger, api *rest.Config, control *config.Control) error {
	c, err := connect(api, control, control.ManifestsDir())
	if err != nil {
		return err
	}
	err = retry.Until(ctx, log, "the hand-over of k3s's objects", func() error {
		err := together(ctx, c.removeBalancers, c.takeAddons, c.takeCharts, c.takeVolumes, c.takeNodes,
			c.releaseSnapshotFiles)
		if err != nil {
			return err
		}
		crd := &metav1.ObjectMeta{Name: addonCRD}
		return mark(ctx, c.objects, live.CRDs(), crd, marks{Annotations: changes{pendingAnnotation: new(string(Nodes))}})
	})
	if err == nil {
		log.Info("k3s's objects are handed over")
	}
	return err
}

// together lets no step wait for another: a webhook may refuse one, and the first read of a custom kind is slow.
func together(ctx context.Context, steps ...func(context.Context) error) error {
	problems := make([]error, len(steps))
	var running sync.WaitGroup
	for i, step := range steps {
		running.Go(func() { problems[i] = step(ctx) })
	}
	running.Wait()
	return errors.Join(problems...)
}
