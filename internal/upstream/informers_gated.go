package upstream

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/admissionregistration"
	"k8s.io/client-go/informers/apiserverinternal"
	"k8s.io/client-go/informers/apps"
	"k8s.io/client-go/informers/autoscaling"
	"k8s.io/client-go/informers/batch"
	"k8s.io/client-go/informers/certificates"
	"k8s.io/client-go/informers/coordination"
	"k8s.io/client-go/informers/core"
	"k8s.io/client-go/informers/discovery"
	"k8s.io/client-go/informers/events"
	"k8s.io/client-go/informers/extensions"
	"k8s.io/client-go/informers/flowcontrol"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/informers/lifecycle"
	"k8s.io/client-go/informers/networking"
	"k8s.io/client-go/informers/node"
	"k8s.io/client-go/informers/policy"
	"k8s.io/client-go/informers/rbac"
	"k8s.io/client-go/informers/resource"
	"k8s.io/client-go/informers/scheduling"
	"k8s.io/client-go/informers/storage"
	"k8s.io/client-go/informers/storagemigration"
	"k8s.io/client-go/tools/cache"
)

// gatedFactory hands out a running factory's informers to a controller that is being built.
type gatedFactory struct {
	factoryCore
	gate *handlerGate
}

// factoryCore is a factory without its API groups, so that a new group cannot get past the gate unnoticed.
type factoryCore interface {
	internalinterfaces.SharedInformerFactory
	StartWithContext(context.Context)
	Shutdown()
	WaitForCacheSync(<-chan struct{}) map[reflect.Type]bool
	WaitForCacheSyncWithContext(context.Context) cache.SyncResult
	// ForResource needs no gate, since controllers use it only for listers.
	ForResource(schema.GroupVersionResource) (informers.GenericInformer, error)
}

func (f gatedFactory) InformerFor(
	example runtime.Object, create internalinterfaces.NewInformerFunc,
) cache.SharedIndexInformer {
	return &informerView{SharedIndexInformer: f.factoryCore.InformerFor(example, create), gate: f.gate}
}

func (f gatedFactory) Admissionregistration() admissionregistration.Interface {
	return admissionregistration.New(f, "", nil)
}

func (f gatedFactory) Internal() apiserverinternal.Interface {
	return apiserverinternal.New(f, "", nil)
}

func (f gatedFactory) Autoscaling() autoscaling.Interface {
	return autoscaling.New(f, "", nil)
}

func (f gatedFactory) Certificates() certificates.Interface {
	return certificates.New(f, "", nil)
}

func (f gatedFactory) Coordination() coordination.Interface {
	return coordination.New(f, "", nil)
}

func (f gatedFactory) Flowcontrol() flowcontrol.Interface {
	return flowcontrol.New(f, "", nil)
}

func (f gatedFactory) Storagemigration() storagemigration.Interface {
	return storagemigration.New(f, "", nil)
}

func (f gatedFactory) Apps() apps.Interface             { return apps.New(f, "", nil) }
func (f gatedFactory) Batch() batch.Interface           { return batch.New(f, "", nil) }
func (f gatedFactory) Core() core.Interface             { return core.New(f, "", nil) }
func (f gatedFactory) Discovery() discovery.Interface   { return discovery.New(f, "", nil) }
func (f gatedFactory) Events() events.Interface         { return events.New(f, "", nil) }
func (f gatedFactory) Extensions() extensions.Interface { return extensions.New(f, "", nil) }
func (f gatedFactory) Lifecycle() lifecycle.Interface   { return lifecycle.New(f, "", nil) }
func (f gatedFactory) Networking() networking.Interface { return networking.New(f, "", nil) }
func (f gatedFactory) Node() node.Interface             { return node.New(f, "", nil) }
func (f gatedFactory) Policy() policy.Interface         { return policy.New(f, "", nil) }
func (f gatedFactory) Rbac() rbac.Interface             { return rbac.New(f, "", nil) }
func (f gatedFactory) Resource() resource.Interface     { return resource.New(f, "", nil) }
func (f gatedFactory) Scheduling() scheduling.Interface { return scheduling.New(f, "", nil) }
func (f gatedFactory) Storage() storage.Interface       { return storage.New(f, "", nil) }
