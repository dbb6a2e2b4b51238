package apistorage

import (
	"context"
	"net"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	upstream "k8s.io/apiserver/pkg/storage/testing"

	"knarr/internal/store/datastore"
)

// These are among the tests that upstream runs against its watch cache. Each begins in a vacancy.
func TestUpstreamStorage(t *testing.T) {
	for name, run := range map[string]func(context.Context, *testing.T, storage.Interface){
		"Get":                                    upstream.RunTestGet,
		"CreateWithKeyExist":                     upstream.RunTestCreateWithKeyExist,
		"UnconditionalDelete":                    upstream.RunTestUnconditionalDelete,
		"ConditionalDelete":                      upstream.RunTestConditionalDelete,
		"DeleteWithSuggestionAndConflict":        upstream.RunTestDeleteWithSuggestionAndConflict,
		"GuaranteedUpdateWithConflict":           upstream.RunTestGuaranteedUpdateWithConflict,
		"GetListRecursivePrefix":                 upstream.RunTestGetListRecursivePrefix,
		"ListPaging":                             upstream.RunTestListPaging,
		"NamespaceScopedList":                    upstream.RunTestNamespaceScopedList,
		"KeySchema":                              upstream.RunTestKeySchema,
		"Watch":                                  upstream.RunTestWatch,
		"DeleteTriggerWatch":                     upstream.RunTestDeleteTriggerWatch,
		"WatchFromNonZero":                       upstream.RunTestWatchFromNonZero,
		"DelayedWatchDelivery":                   upstream.RunTestDelayedWatchDelivery,
		"WatchContextCancel":                     upstream.RunTestWatchContextCancel,
		"WatcherTimeout":                         upstream.RunTestWatcherTimeout,
		"WatchDeleteEventObjectHaveLatestRV":     upstream.RunTestWatchDeleteEventObjectHaveLatestRV,
		"WatchInitializationSignal":              upstream.RunTestWatchInitializationSignal,
		"NamespaceScopedWatch":                   upstream.RunTestNamespaceScopedWatch,
		"SendInitialEventsBackwardCompatibility": upstream.RunSendInitialEventsBackwardCompatibility,
		"WatchSemantics":                         upstream.RunWatchSemantics,
		"WatchSemanticInitialEventsExtended":     upstream.RunWatchSemanticInitialEventsExtended,
		"WatchListMatchSingle":                   upstream.RunWatchListMatchSingle,
	} {
		t.Run(name, func(t *testing.T) { run(t.Context(), t, openPods(t, openSQLite(t))) })
	}
}

func TestWantsCache(t *testing.T) {
	for name, test := range map[string]struct {
		given options.EtcdOptions
		want  bool
	}{
		"on":               {options.EtcdOptions{EnableWatchCache: true}, true},
		"off":              {options.EtcdOptions{}, false},
		"off for this one": {options.EtcdOptions{EnableWatchCache: true, WatchCacheSizes: []string{"pods#0"}}, false},
		"off for another":  {options.EtcdOptions{EnableWatchCache: true, WatchCacheSizes: []string{"nodes#0"}}, true},
	} {
		getter := test.given.CreateRESTOptionsGetter(&options.SimpleStorageFactory{}, nil)
		settings, err := getter.GetRESTOptions(schema.GroupResource{Resource: "pods"}, nil)
		if got := wantsCache(settings); got != test.want || err != nil {
			t.Errorf("%s: got %t, %v", name, got, err)
		}
	}
}

func TestLeadsTo(t *testing.T) {
	servers := []string{"https://etcd.example"}
	through := func(dial utilnet.DialFunc) egressselector.Lookup {
		return func(egressselector.NetworkContext) (utilnet.DialFunc, error) { return dial, nil }
	}
	for name, test := range map[string]struct {
		transport storagebackend.TransportConfig
		want      bool
	}{
		"the same":          {storagebackend.TransportConfig{ServerList: servers}, true},
		"no proxy for etcd": {storagebackend.TransportConfig{ServerList: servers, EgressLookup: through(nil)}, true},
		"a proxy": {
			storagebackend.TransportConfig{ServerList: servers, EgressLookup: through(new(net.Dialer).DialContext)}, false,
		},
		"other servers":     {storagebackend.TransportConfig{ServerList: []string{"https://other.example"}}, false},
		"other credentials": {storagebackend.TransportConfig{ServerList: servers, CertFile: "own.crt"}, false},
	} {
		if got := leadsTo(test.transport, datastore.Address{URLs: servers}); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
