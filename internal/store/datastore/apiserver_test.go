package datastore

import (
	"context"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"
	upstream "k8s.io/apiserver/pkg/storage/testing"
	"k8s.io/apiserver/pkg/util/feature"
	gates "k8s.io/component-base/featuregate/testing"
)

type storageTest func(context.Context, *testing.T, *apiStorage)

func plain(run func(context.Context, *testing.T, storage.Interface)) storageTest {
	return func(ctx context.Context, t *testing.T, s *apiStorage) { run(ctx, t, s) }
}

func transforming(run func(context.Context, *testing.T, upstream.InterfaceWithPrefixTransformer)) storageTest {
	return func(ctx context.Context, t *testing.T, s *apiStorage) { run(ctx, t, s) }
}

func paging(run func(context.Context, *testing.T, storage.Interface, upstream.CallsValidation)) storageTest {
	return func(ctx context.Context, t *testing.T, s *apiStorage) { run(ctx, t, s, s.checkReads) }
}

func compacting(run func(context.Context, *testing.T, storage.Interface, upstream.Compaction)) storageTest {
	return func(ctx context.Context, t *testing.T, s *apiStorage) { run(ctx, t, s, s.compact) }
}

// storageTests are those that the apiserver runs against etcd, and kine against its backends.
func storageTests() map[string]storageTest {
	return map[string]storageTest{
		"CreateWithTTL":                              plain(upstream.RunTestCreateWithTTL),
		"CreateWithKeyExist":                         plain(upstream.RunTestCreateWithKeyExist),
		"UnconditionalDelete":                        plain(upstream.RunTestUnconditionalDelete),
		"ConditionalDelete":                          plain(upstream.RunTestConditionalDelete),
		"DeleteWithSuggestion":                       plain(upstream.RunTestDeleteWithSuggestion),
		"DeleteWithSuggestionAndConflict":            plain(upstream.RunTestDeleteWithSuggestionAndConflict),
		"DeleteWithConflict":                         plain(upstream.RunTestDeleteWithConflict),
		"DeleteWithSuggestionOfDeletedObject":        plain(upstream.RunTestDeleteWithSuggestionOfDeletedObject),
		"ValidateDeletionWithSuggestion":             plain(upstream.RunTestValidateDeletionWithSuggestion),
		"ValidateDeletionWithOnlySuggestionValid":    plain(upstream.RunTestValidateDeletionWithOnlySuggestionValid),
		"PreconditionalDeleteWithSuggestion":         plain(upstream.RunTestPreconditionalDeleteWithSuggestion),
		"PreconditionalDeleteWithOnlySuggestionPass": plain(upstream.RunTestPreconditionalDeleteWithOnlySuggestionPass),
		"GetListRecursivePrefix":                     plain(upstream.RunTestGetListRecursivePrefix),
		"GuaranteedUpdateWithTTL":                    plain(upstream.RunTestGuaranteedUpdateWithTTL),
		"GuaranteedUpdateWithConflict":               plain(upstream.RunTestGuaranteedUpdateWithConflict),
		"GuaranteedUpdateWithSuggestionAndConflict":  plain(upstream.RunTestGuaranteedUpdateWithSuggestionAndConflict),
		"ListPaging":                                 plain(upstream.RunTestListPaging),
		"NamespaceScopedList":                        plain(upstream.RunTestNamespaceScopedList),
		"KeySchema":                                  plain(upstream.RunTestKeySchema),
		"Watch":                                      plain(upstream.RunTestWatch),
		"DeleteTriggerWatch":                         plain(upstream.RunTestDeleteTriggerWatch),
		"WatchFromNonZero":                           plain(upstream.RunTestWatchFromNonZero),
		"DelayedWatchDelivery":                       plain(upstream.RunTestDelayedWatchDelivery),
		"WatchContextCancel":                         plain(upstream.RunTestWatchContextCancel),
		"WatcherTimeout":                             plain(upstream.RunTestWatcherTimeout),
		"WatchDeleteEventObjectHaveLatestRV":         plain(upstream.RunTestWatchDeleteEventObjectHaveLatestRV),
		"WatchInitializationSignal":                  plain(upstream.RunTestWatchInitializationSignal),
		"ClusterScopedWatch":                         plain(upstream.RunTestClusterScopedWatch),
		"NamespaceScopedWatch":                       plain(upstream.RunTestNamespaceScopedWatch),
		"SendInitialEventsBackwardCompatibility":     plain(upstream.RunSendInitialEventsBackwardCompatibility),
		"WatchSemantics":                             plain(upstream.RunWatchSemantics),
		"WatchSemanticInitialEventsExtended":         plain(upstream.RunWatchSemanticInitialEventsExtended),
		"WatchListMatchSingle":                       plain(upstream.RunWatchListMatchSingle),

		"ListResourceVersionMatch":          transforming(upstream.RunTestListResourceVersionMatch),
		"GuaranteedUpdateChecksStoredData":  transforming(upstream.RunTestGuaranteedUpdateChecksStoredData),
		"TransformationFailure":             transforming(upstream.RunTestTransformationFailure),
		"WatchError":                        transforming(upstream.RunTestWatchError),
		"WatchErrorIsBlockingFurtherEvents": transforming(upstream.RunWatchErrorIsBlockingFurtherEvents),

		"ListContinuation":           paging(upstream.RunTestListContinuation),
		"ListPaginationRareObject":   paging(upstream.RunTestListPaginationRareObject),
		"ListContinuationWithFilter": paging(upstream.RunTestListContinuationWithFilter),

		"ListInconsistentContinuation": compacting(upstream.RunTestListInconsistentContinuation),
		"WatchFromZero":                compacting(upstream.RunTestWatchFromZero),

		"Create": func(ctx context.Context, t *testing.T, s *apiStorage) {
			upstream.RunTestCreate(ctx, t, s, s.checkStored)
		},
		"GuaranteedUpdate": func(ctx context.Context, t *testing.T, s *apiStorage) {
			upstream.RunTestGuaranteedUpdate(ctx, t, s, s.checkStored)
		},
		"List": func(ctx context.Context, t *testing.T, s *apiStorage) {
			upstream.RunTestList(ctx, t, s, s.compact, false, s.lists)
		},
		"ConsistentList": func(ctx context.Context, t *testing.T, s *apiStorage) {
			upstream.RunTestConsistentList(ctx, t, s, s.writeElsewhere, false, true, false)
		},
		"GetListNonRecursive": func(ctx context.Context, t *testing.T, s *apiStorage) {
			upstream.RunTestGetListNonRecursive(ctx, t, s.writeElsewhere, s)
		},
		"CompactRevision": func(ctx context.Context, t *testing.T, s *apiStorage) {
			upstream.RunTestCompactRevision(ctx, t, s, s.writeElsewhere, s.compact)
		},
		"Stats": func(ctx context.Context, t *testing.T, s *apiStorage) {
			upstream.RunTestStats(ctx, t, s, s.codec, s.plain, false)
		},
		"OptionalTestProgressNotify": func(ctx context.Context, t *testing.T, s *apiStorage) {
			upstream.RunOptionalTestProgressNotify(ctx, t, s, s.writeElsewhere)
		},
	}
}

// Under the prefix of Events, writes stay in memory for a while, and reads merge them with the table.
func TestAPIServerStorage(t *testing.T) {
	for kind, keyPrefix := range map[string]string{"durable": "", "late": "/registry/events"} {
		for name, run := range storageTests() {
			t.Run(kind+"/"+name, func(t *testing.T) {
				// These set a feature gate, which is the whole process's.
				if !strings.HasPrefix(name, "WatchSemantic") && name != "WatchListMatchSingle" {
					t.Parallel()
				}
				run(t.Context(), t, newAPIStorage(t, ownBackend(t), keyPrefix))
			})
		}
		// Its object has a TTL of one second, which a busy host would outlast.
		t.Run(kind+"/Get", func(t *testing.T) {
			upstream.RunTestGet(t.Context(), t, newAPIStorage(t, ownBackendWithoutExpiry(t), keyPrefix))
		})
	}
}

// The apiserver's own leases and compaction use the socket, and so does all of it under some arguments.
func TestAPIServerStorageThroughTheSocket(t *testing.T) {
	for name, run := range storageTests() {
		t.Run(name, func(t *testing.T) {
			if !strings.HasPrefix(name, "WatchSemantic") && name != "WatchListMatchSingle" {
				t.Parallel()
			}
			run(t.Context(), t, apiStorageOn(t, clientOf(t, ownBackend(t)), ""))
		})
	}
}

func TestAPIServerStorageWithoutStreams(t *testing.T) {
	gates.SetFeatureGateDuringTest(t, feature.DefaultFeatureGate, features.EtcdRangeStream, false)
	for _, name := range []string{"List", "ConsistentList", "ListContinuation", "WatchSemanticInitialEventsExtended"} {
		t.Run(name, func(t *testing.T) { storageTests()[name](t.Context(), t, newAPIStorage(t, ownBackend(t), "")) })
	}
}

// PostgreSQL and MySQL get their lists and watches through knarr's code too.
func TestAPIServerStorageThroughKine(t *testing.T) {
	for _, name := range []string{
		"List", "ConsistentList", "ListPaging", "ListContinuation", "ListContinuationWithFilter",
		"ListInconsistentContinuation",
		"Watch", "WatchFromZero", "WatchFromNonZero", "DelayedWatchDelivery",
		"CompactRevision", "OptionalTestProgressNotify",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storageTests()[name](t.Context(), t, newAPIStorage(t, kineBackend(t), ""))
		})
	}
}

func TestAPIServerStorageWithDamagedObjects(t *testing.T) {
	t.Run("GetListWithoutErrorAggregation", func(t *testing.T) {
		gates.SetFeatureGateDuringTest(t, feature.DefaultFeatureGate, features.AllowUnsafeMalformedObjectDeletion, false)
		upstream.RunTestGetListWithoutErrorAggregation(t.Context(), t,
			newAPIStorage(t, ownBackend(t), ""), corruption(t.Context()))
	})
	gates.SetFeatureGateDuringTest(t, feature.DefaultFeatureGate, features.AllowUnsafeMalformedObjectDeletion, true)
	for name, run := range map[string]storageTest{
		"DeleteWithConflictAndMissingExpectedTransformOrDecodeError": func(ctx context.Context,
			t *testing.T, s *apiStorage) {
			upstream.RunTestDeleteWithConflictAndMissingExpectedTransformOrDecodeError(ctx, t, s, s.setUnreadable)
		},
		"DeleteExpectedTransformOrDecodeError": func(ctx context.Context, t *testing.T, s *apiStorage) {
			upstream.RunTestDeleteExpectedTransformOrDecodeError(ctx, t, s, s.setUnreadable)
		},
		"DeleteWithSuggestionAndMissingExpectedTransformOrDecodeError": func(ctx context.Context,
			t *testing.T, s *apiStorage) {
			upstream.RunTestDeleteWithSuggestionAndMissingExpectedTransformOrDecodeError(ctx, t, s)
		},
		"WatchWithUnsafeDelete": func(ctx context.Context, t *testing.T, s *apiStorage) {
			upstream.RunTestWatchWithUnsafeDelete(ctx, t, s, corruption(ctx))
		},
		"GetListWithErrorAggregation": func(ctx context.Context, t *testing.T, s *apiStorage) {
			s.Interface = etcd3.NewStoreWithUnsafeCorruptObjectDeletion(s.Interface,
				schema.GroupResource{Resource: "pods"})
			upstream.RunTestGetListWithErrorAggregation(ctx, t, s, corruption(ctx))
		},
	} {
		t.Run(name, func(t *testing.T) { run(t.Context(), t, newAPIStorage(t, ownBackend(t), "")) })
	}
}
