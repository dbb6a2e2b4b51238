package cluster

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"knarr/internal/store/datastore"
	"knarr/internal/store/volumebackup"
)

func TestPlannedVolumesNeedTheirDirectoryUnderAnyPrefix(t *testing.T) {
	codec := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	pv := &corev1.PersistentVolume{}
	pv.APIVersion, pv.Kind = "v1", "PersistentVolume"
	pv.Spec.HostPath = &corev1.HostPathVolumeSource{Type: new(corev1.HostPathDirectoryOrCreate)}
	stored, err := runtime.Encode(codec, pv)
	if err != nil {
		t.Fatal(err)
	}
	planned := volumebackup.Set{Volumes: []volumebackup.Volume{{Name: "pvc-planned"}}}

	for _, prefix := range []string{"/registry/", "/own/"} {
		for name, want := range map[string]corev1.HostPathType{
			"pvc-planned": corev1.HostPathDirectory, "pvc-other": corev1.HostPathDirectoryOrCreate,
		} {
			records := func(yield func(datastore.Record, error) bool) {
				yield(datastore.Record{Key: prefix + "persistentvolumes/" + name, Value: stored}, nil)
			}
			var got corev1.HostPathType
			for record, readErr := range withoutEmptyVolumes(records, planned, prefix) {
				restored, err := runtime.Decode(codec, record.Value)
				if err := errors.Join(readErr, err); err != nil {
					t.Fatal(err)
				}
				got = *restored.(*corev1.PersistentVolume).Spec.HostPath.Type
			}
			if got != want {
				t.Errorf("%s under %s has the type %q, want %q", name, prefix, got, want)
			}
		}
	}
}
