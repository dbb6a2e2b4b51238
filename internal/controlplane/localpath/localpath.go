// Package localpath is the provisioner behind the StorageClass local-path. The
// server writes the PersistentVolumes, and asks nodes for the directories.
package localpath

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/protocol/volume"
)

const (
	provisionerName = "rancher.io/local-path"
	// workers keeps one large deletion from delaying the rest.
	workers       = 4
	firstRetry    = 100 * time.Millisecond
	longestRetry  = 15 * time.Second
	createTimeout = 30 * time.Second
	deleteTimeout = 30 * time.Minute
)

type provisioner struct {
	client  kubernetes.Interface
	claims  listers.PersistentVolumeClaimLister
	volumes listers.PersistentVolumeLister
	events  record.EventRecorder
	dial    volume.Dialer
}

// Run serves claims and reclaims volumes until ctx ends.
func Run(
	ctx context.Context, client kubernetes.Interface, shared informers.SharedInformerFactory, dial volume.Dialer,
) error {
	claims, volumes := shared.Core().V1().PersistentVolumeClaims(), shared.Core().V1().PersistentVolumes()
	p := &provisioner{
		client: client, claims: claims.Lister(), volumes: volumes.Lister(),
		events: kubeclient.Events(ctx, client, provisionerName), dial: dial,
	}
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](firstRetry, longestRetry)
	queue := workqueue.NewTypedRateLimitingQueue(backoff)
	context.AfterFunc(ctx, queue.ShutDown)
	enqueue := func(object any) {
		if name, err := cache.ObjectToName(object); err == nil {
			queue.Add(name)
		}
	}
	handler := cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }}
	for _, source := range []cache.SharedInformer{claims.Informer(), volumes.Informer()} {
		if _, err := source.AddEventHandler(handler); err != nil {
			return err
		}
	}
	shared.Start(ctx.Done())

	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for name, closed := queue.Get(); !closed; name, closed = queue.Get() {
				if err := p.sync(ctx, name); err != nil && !retry.IsPermanent(err) {
					queue.AddRateLimited(name)
				} else {
					queue.Forget(name)
				}
				queue.Done(name)
			}
		})
	}
	running.Wait()
	return nil
}

// sync tells a claim from a volume by its namespace.
func (p *provisioner) sync(ctx context.Context, name cache.ObjectName) error {
	// A lister fails only if the object is gone, and then there is nothing to do.
	if name.Namespace != "" {
		claim, _ := p.claims.PersistentVolumeClaims(name.Namespace).Get(name.Name)
		if claim == nil || !needsProvisioning(claim) {
			return nil
		}
		err := p.provision(ctx, claim)
		if err != nil {
			p.events.Event(claim, corev1.EventTypeWarning, "ProvisioningFailed", err.Error())
		}
		return err
	}
	pv, _ := p.volumes.Get(name.Name)
	if pv == nil || !mayNeedReclaiming(pv) {
		return nil
	}
	err := p.reclaim(ctx, pv.Name)
	if err != nil && !apierrors.IsConflict(err) {
		p.events.Event(pv, corev1.EventTypeWarning, "VolumeFailedDelete", err.Error())
	}
	return err
}

func (p *provisioner) ask(node string, request volume.Request, timeout time.Duration) (path string, err error) {
	conn, err := p.dial(node, volume.Service)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	var reply volume.Reply
	err = errors.Join(conn.SetDeadline(time.Now().Add(timeout)), json.NewEncoder(conn).Encode(request))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(conn, volume.MaxMessageBytes)).Decode(&reply)
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("the node %s did not answer: %w", node, err)
	case reply.Refused:
		return "", retry.Permanent(fmt.Errorf("on %s: %s", node, reply.Error))
	case reply.Error != "":
		return "", fmt.Errorf("on %s: %s", node, reply.Error)
	}
	return reply.Path, nil
}
