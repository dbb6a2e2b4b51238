package deploy

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"knarr/internal/addon/adapt"
	"knarr/internal/addon/live"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// addonState is what lasts from one pass over an Addon to the next.
type addonState struct {
	// active is the content that is being kept in the cluster. It stays while
	// the file is broken, half written or held.
	active  *adapt.Result
	objects []*managedObject
	// adapted is nil unless the last attempt to adapt the file succeeded.
	adapted *adaptation
	// inventory is the status's object list, which may not have been saved yet.
	inventory []k3sv1.ManagedObject
	// version is the Addon's resource version when last read or written.
	version string
	quiet   quietPeriod
	// unsettledSince paces retries: the longer a problem lasts, the slower.
	unsettledSince time.Time

	missingKinds      map[schema.GroupVersionKind]missingKind
	missingNamespaces map[string]missingNamespace
}

// pass is one reconciliation of one Addon.
type pass struct {
	*deployer
	*addonState
	fileView
	configView
	name      string
	addon     *k3sv1.Addon
	startedAt time.Time
	// cluster makes changes as account. It hides the deployer's, which has every right.
	cluster *live.Cluster
	account live.Account
	// inputs are the objects, besides AddonConfigs, whose change calls for another pass.
	inputs []k3sv1.Input

	faults   []*fault
	notReady []string
	drifted  []string
	notes    []string
	// awaited counts the faults whose end a watch will report.
	awaited int
	// unblocked says that a retry has succeeded, so that none is postponed.
	unblocked bool
	// someAreDown stops pruning: what those servers hold is not known.
	someAreDown bool
	// again is when the next pass is due, if ever.
	again time.Duration
}

// reconcile makes one pass and returns when the next is due.
func (d *deployer) reconcile(ctx context.Context, name string) time.Duration {
	p := &pass{deployer: d, addonState: d.tracker.stateOf(name), name: name, startedAt: time.Now()}
	err := p.run(ctx)
	d.inputWatches.follow(ctx, name, p.inputs)
	if err != nil && ctx.Err() == nil {
		if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
			d.log.Error("Addon " + name + ": " + err.Error())
		}
		p.retrySoon()
	}
	return p.again
}

func (p *pass) run(ctx context.Context) error {
	if err := p.loadAddon(ctx); err != nil {
		return err
	}
	lastPath := ""
	if p.addon != nil {
		lastPath = p.addon.Spec.Source
	}
	p.fileView = p.tracker.view(p.name, lastPath)
	p.viewConfigs(lastPath)
	if err := p.chooseAccount(); err != nil {
		return err
	}
	if p.addon == nil && p.file != nil && !p.file.Skipped {
		created, err := p.addons.Create(ctx, &k3sv1.Addon{
			ObjectMeta: metav1.ObjectMeta{Name: p.name}, Spec: k3sv1.AddonSpec{Source: p.file.Path},
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		p.addon, p.version = created, created.ResourceVersion
	}
	if p.addon != nil && p.roster != nil {
		if proceed, err := p.coordinate(ctx); !proceed {
			return err
		}
	}
	switch {
	case p.file != nil && p.file.IsEmpty() && len(p.ownedObjects()) > 0:
		return p.reconcileInactive(ctx)
	case p.file != nil && !p.file.Skipped && !p.file.Disabled:
		return p.reconcileActive(ctx)
	case p.addon == nil:
		p.tracker.forget(p.name)
		return nil
	case p.unreadable != nil:
		p.addFileFault(reasonRead, lastPath, p.unreadable.Error())
		p.inventory, p.quiet = p.addon.Status.Objects, quietPeriod{}
		return p.report(ctx)
	}
	return p.reconcileInactive(ctx)
}

// loadAddon trusts the informer's copy only if it is the one last seen.
func (p *pass) loadAddon(ctx context.Context) error {
	cached := p.watches.addon(p.name)
	if cached == nil && p.version == "" || cached != nil && cached.ResourceVersion == p.version {
		p.addon = cached
		return nil
	}
	addon, err := p.addons.Get(ctx, p.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		p.version = ""
		return nil
	}
	if err == nil {
		p.addon, p.version = addon, addon.ResourceVersion
	}
	return err
}

func (p *pass) ownedObjects() []k3sv1.ManagedObject {
	if p.inventory != nil {
		return p.inventory
	}
	return p.addon.Status.Objects
}

// reconcileActive is the pass for a file that is present and wanted.
func (p *pass) reconcileActive(ctx context.Context) error {
	p.dueIn(resyncInterval)
	p.inventory = p.ownedObjects()
	if err := p.chooseContent(ctx); err != nil {
		return err
	}
	p.createNamespace(ctx)
	postponeRetries(p.objects)
	declared := make(map[k3sv1.ObjectKey]k3sv1.ManagedObject, len(p.objects))
	for _, object := range p.objects {
		p.syncObject(ctx, object)
		if object.owned {
			declared[object.entry.Key()] = object.entry
		}
	}
	p.updateInventory(ctx, declared)

	if len(p.faults) == p.awaited && len(p.notReady) == 0 {
		p.unsettledSince = time.Time{}
	} else {
		p.retrySoon()
	}
	return p.report(ctx)
}

func (p *pass) dueIn(delay time.Duration) {
	if p.again == 0 || delay < p.again {
		p.again = max(delay, time.Millisecond)
	}
}

func (p *pass) retrySoon() {
	if p.unsettledSince.IsZero() {
		p.unsettledSince = time.Now()
	}
	p.dueIn(min(max(time.Since(p.unsettledSince)/4, firstRetry), slowestRetry))
}
