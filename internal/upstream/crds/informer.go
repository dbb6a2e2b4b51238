package crds

import (
	"errors"

	"k8s.io/apiserver/pkg/util/peerproxy"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/discovery"
	"k8s.io/client-go/tools/cache"
	aggregator "k8s.io/kube-aggregator/pkg/apiserver"
)

// BorrowInformer changes the aggregator's configuration so that the apiserver's own informer of CRDs
// can be had once the servers are built. A second informer would hold every CRD again.
//
// Upstream shows its informer only to the peer proxy. A proxy that is there from the start would also
// change discovery, so ours is put in later, when the aggregator asks for its EndpointSlices.
func BorrowInformer(config *aggregator.Config) (informer func() (cache.SharedIndexInformer, error)) {
	proxy := &borrower{Interface: config.ExtraConfig.PeerProxy}
	config.GenericConfig.SharedInformerFactory = onDiscovery{
		SharedInformerFactory: config.GenericConfig.SharedInformerFactory,
		call:                  func() { config.ExtraConfig.PeerProxy = proxy },
	}
	return func() (cache.SharedIndexInformer, error) {
		config.ExtraConfig.PeerProxy = proxy.Interface
		if proxy.crds == nil {
			return nil, errors.New("upstream no longer gives its informer of CRDs to the peer proxy")
		}
		return proxy.crds, nil
	}
}

type onDiscovery struct {
	informers.SharedInformerFactory
	call func()
}

func (o onDiscovery) Discovery() discovery.Interface {
	o.call()
	return o.SharedInformerFactory.Discovery()
}

// borrower wraps the real peer proxy, which is nil without --peer-ca-file.
type borrower struct {
	peerproxy.Interface
	crds cache.SharedIndexInformer
}

func (b *borrower) RegisterCRDInformerHandlers(crds cache.SharedIndexInformer, groups peerproxy.GVExtractor) error {
	b.crds = crds
	if b.Interface == nil {
		return nil
	}
	return b.Interface.RegisterCRDInformerHandlers(crds, groups)
}

func (b *borrower) RegisterAPIServiceInformerHandlers(apis cache.SharedIndexInformer, groups peerproxy.GVExtractor) error {
	if b.Interface == nil {
		return nil
	}
	return b.Interface.RegisterAPIServiceInformerHandlers(apis, groups)
}
