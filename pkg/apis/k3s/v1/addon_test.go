package v1

import (
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAKeyIgnoresOnlyTheVersion(t *testing.T) {
	key := ObjectReference{"apps/v1", "Deployment", "default", "web"}.Key()
	for other, same := range map[ObjectReference]bool{
		{"apps/v1beta2", "Deployment", "default", "web"}:   true,
		{"example.com/v1", "Deployment", "default", "web"}: false,
		{"apps/v1", "DaemonSet", "default", "web"}:         false,
		{"apps/v1", "Deployment", "other", "web"}:          false,
	} {
		if (other.Key() == key) != same {
			t.Errorf("%s of %s has the key %+v", other, other.APIVersion, other.Key())
		}
	}
}

// The copy is written by hand, and informers' caches depend on it.
func TestACopySharesNothing(t *testing.T) {
	sample := func() *AddonList {
		return &AddonList{Items: []Addon{{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"a": "b"}},
			Status: AddonStatus{
				Conditions: []metav1.Condition{{}}, Error: &FileError{},
				Objects: []ManagedObject{{}}, Servers: []ServerContent{{}},
			},
		}}}
	}
	original := sample()
	copied := original.DeepCopyObject().(*AddonList)
	if !reflect.DeepEqual(copied, original) {
		t.Fatalf("the copy is %+v", copied)
	}
	addon := &copied.Items[0]
	addon.Labels["a"], addon.Status.Conditions[0].Type, addon.Status.Error.File = "new", "new", "new"
	addon.Status.Objects[0].Name, addon.Status.Servers[0].Name = "new", "new"
	if !reflect.DeepEqual(original, sample()) {
		t.Errorf("the original has become %+v", original)
	}
}
