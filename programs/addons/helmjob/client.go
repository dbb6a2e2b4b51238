package helmjob

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/resource"
)

const deletionPollInterval = 250 * time.Millisecond

// safeClient wraps Helm's client, so that it neither adopts an object that is being
// deleted nor deletes one that belongs to another release.
type safeClient struct {
	*kube.Client
	request *request
	log     *slog.Logger
	// deleted holds all that Delete was asked for.
	deleted kube.ResourceList
}

// Build waits for those of the objects that are being deleted. Helm would adopt
// such an object, which then vanishes from the deployed release. It asks for
// validation only of what it is about to apply, and a chart's objects come
// before a revision is stored, so giving up leaves no failed release.
func (c *safeClient) Build(manifest io.Reader, validate bool) (kube.ResourceList, error) {
	objects, err := c.Client.Build(manifest, validate)
	if err != nil || !validate {
		return objects, err
	}
	return objects, c.awaitDeletions(objects)
}

// Update deletes only the release's own objects. Helm would delete whatever the
// stored revision lists, even if another release has it now or it never was ours.
func (c *safeClient) Update(
	originals, targets kube.ResourceList, options ...kube.ClientUpdateOption,
) (*kube.Result, error) {
	var foreign kube.ResourceList
	for _, dropped := range originals.Difference(targets) {
		live, err := liveObject(dropped)
		if err != nil {
			return &kube.Result{}, err
		}
		if live != nil && !c.owns(live) {
			c.log.Info("keeping an object that is not this release's", "object", describe(dropped))
			foreign.Append(dropped)
		}
	}
	return c.Client.Update(originals.Difference(foreign), targets, options...)
}

// Delete notes the objects, so that an uninstall can wait for them.
func (c *safeClient) Delete(objects kube.ResourceList, policy metav1.DeletionPropagation) (*kube.Result, []error) {
	c.deleted = append(c.deleted, objects...)
	return c.Client.Delete(objects, policy)
}

func (c *safeClient) owns(object metav1.Object) bool {
	annotations := object.GetAnnotations()
	return annotations["meta.helm.sh/release-name"] == c.request.name &&
		annotations["meta.helm.sh/release-namespace"] == c.request.namespace
}

// awaitDeletions returns once none of the objects is in the middle of being deleted.
func (c *safeClient) awaitDeletions(objects kube.ResourceList) error {
	deadline := time.Now().Add(c.request.timeout)
	for _, object := range objects {
		for announced := false; ; announced = true {
			live, err := liveObject(object)
			if err != nil {
				return err
			}
			if live == nil || live.GetDeletionTimestamp() == nil {
				break
			}
			finalizers := strings.Join(live.GetFinalizers(), ", ")
			if time.Now().After(deadline) {
				return fmt.Errorf("%s is still being deleted after %s: end what uses it, "+
					"or what its finalizers [%s] wait for",
					describe(object), c.request.timeout, finalizers)
			}
			if !announced {
				c.log.Info("waiting for a deletion to finish", "object", describe(object), "finalizers", finalizers)
			}
			time.Sleep(deletionPollInterval)
		}
	}
	return nil
}

// liveObject returns nil if the cluster has no such object.
func liveObject(object *resource.Info) (metav1.Object, error) {
	if object.Name == "" {
		// Its name is yet to be generated.
		return nil, nil
	}
	live, err := resource.NewHelper(object.Client, object.Mapping).Get(object.Namespace, object.Name)
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("%s cannot be read: %w", describe(object), err)
	}
	return meta.Accessor(live)
}

func describe(object *resource.Info) string {
	return object.Mapping.GroupVersionKind.Kind + " " + strings.TrimPrefix(object.Namespace+"/"+object.Name, "/")
}
