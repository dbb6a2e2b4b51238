package localpath

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	storage "k8s.io/component-helpers/storage/volume"

	"knarr/internal/base/retry"
	"knarr/internal/protocol/volume"
)

// fakeNode does what it is asked, unless it has a reply of its own.
type fakeNode struct {
	reply volume.Reply
	asked []volume.Request
}

func (n *fakeNode) dial(_, _ string) (net.Conn, error) {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		var request volume.Request
		_ = json.NewDecoder(far).Decode(&request)
		n.asked = append(n.asked, request)
		made := volume.Reply{Path: cmp.Or(request.CreateAt, filepath.Join("/storage", request.Create))}
		_ = json.NewEncoder(far).Encode(cmp.Or(n.reply, made))
	}()
	return near, nil
}

// newProvisioner has the Node "one", whose hostname differs from its name.
func newProvisioner(node *fakeNode, objects ...runtime.Object) *provisioner {
	one := &corev1.Node{}
	one.Name, one.Labels = "one", map[string]string{corev1.LabelHostname: "host-one"}
	return &provisioner{
		client: fake.NewSimpleClientset(append(objects, one)...), events: &record.FakeRecorder{}, dial: node.dial,
		volumes: listers.NewPersistentVolumeLister(cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)),
	}
}

// order is a claim that the scheduler has placed on "one", with its class.
type order struct {
	claim *corev1.PersistentVolumeClaim
	class *storagev1.StorageClass
	node  fakeNode
}

func newOrder() *order {
	o := &order{claim: &corev1.PersistentVolumeClaim{}, class: &storagev1.StorageClass{}}
	o.class.Name, o.class.ReclaimPolicy = "local-path", new(corev1.PersistentVolumeReclaimDelete)
	o.claim.Namespace, o.claim.Name, o.claim.UID, o.claim.Spec.StorageClassName = "default", "db", "1", &o.class.Name
	o.claim.Annotations = map[string]string{
		storage.AnnStorageProvisioner: provisionerName, storage.AnnSelectedNode: "one",
	}
	return o
}

// place returns the volume that was made, if any.
func (o *order) place(t *testing.T) (*corev1.PersistentVolume, error) {
	p := newProvisioner(&o.node, o.claim, o.class)
	err := p.provision(t.Context(), o.claim)
	o.claim, _ = p.client.CoreV1().PersistentVolumeClaims("default").Get(t.Context(), o.claim.Name, metav1.GetOptions{})
	pv, absent := p.client.CoreV1().PersistentVolumes().Get(t.Context(), "pvc-1", metav1.GetOptions{})
	if absent != nil {
		return nil, err
	}
	return pv, err
}

func TestNeedsProvisioning(t *testing.T) {
	source := func(group *string) func(*order) {
		return func(o *order) { o.claim.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: group} }
	}
	for _, c := range []struct {
		name   string
		change func(*order)
		want   bool
	}{
		{"new", func(*order) {}, true},
		{"another provisioner's", func(o *order) { o.claim.Annotations[storage.AnnStorageProvisioner] = "nfs" }, false},
		{"bound", func(o *order) { o.claim.Spec.VolumeName = "pvc-1" }, false},
		{"being deleted", func(o *order) { o.claim.DeletionTimestamp = new(metav1.Now()) }, false},
		{"a clone, which is to be refused", source(nil), true},
		{"a snapshot, which is to be refused", source(new("snapshot.storage.k8s.io")), true},
		{"a populator's", source(new("populator.example")), false},
	} {
		o := newOrder()
		c.change(o)
		if got := needsProvisioning(o.claim); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}

func TestTheVolumeOfAClaim(t *testing.T) {
	const usual, kept = "/storage/pvc-1_default_db", " [knarr.io/local-path]"
	hostPaths := func(o *order) { o.class.Annotations = map[string]string{"defaultVolumeType": "hostPath"} }
	for _, c := range []struct {
		name   string
		change func(*order)
		want   string
	}{
		{"plain", func(*order) {}, "local " + usual + kept},
		{"the class's type", hostPaths, "hostPath " + usual + kept},
		{"the claim's type", func(o *order) {
			hostPaths(o)
			o.claim.Annotations["volumeType"] = "Local"
		}, "local " + usual + kept},
		{"a nodePath", func(o *order) {
			o.class.Parameters = map[string]string{rootParameter: "/mnt/ssd"}
		}, "local /mnt/ssd/pvc-1_default_db" + kept},
		{"retained", func(o *order) { *o.class.ReclaimPolicy = "Retain" }, "local " + usual + " []"},
		{"a long name", func(o *order) {
			o.claim.Name = strings.Repeat("a", 253)
		}, "local /storage/pvc-1_default_" + strings.Repeat("a", 241) + kept},
	} {
		o := newOrder()
		c.change(o)
		pv, err := o.place(t)
		if err != nil || pv == nil {
			t.Fatalf("%s: got %v, %v", c.name, pv, err)
		}
		var got string
		if pv.Spec.HostPath != nil {
			got = fmt.Sprint("hostPath ", pv.Spec.HostPath.Path, " ", pv.Finalizers)
		} else {
			got = fmt.Sprint("local ", pv.Spec.Local.Path, " ", pv.Finalizers)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
		hosts := pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values
		if !slices.Equal(hosts, []string{"host-one"}) || pv.Annotations[volume.NodeAnnotation] != "one" ||
			pv.Spec.ClaimRef.UID != o.claim.UID {
			t.Errorf("%s: the volume is not tied to its node and claim: %+v", c.name, pv)
		}
	}
}

func TestAClaimThatGetsNoVolume(t *testing.T) {
	mode := func(mode corev1.PersistentVolumeAccessMode) func(*order) {
		return func(o *order) { o.claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{mode} }
	}
	reply := func(reply volume.Reply) func(*order) { return func(o *order) { o.node.reply = reply } }
	const notAsked = "not the directory asked for"
	for _, c := range []struct {
		change    func(*order)
		want      string
		permanent bool
	}{
		{mode(corev1.ReadWriteMany), "use ReadWriteOnce", true},
		{mode(corev1.ReadOnlyMany), "use ReadWriteOnce", true},
		{func(o *order) { o.claim.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) }, "volumeMode Filesystem", true},
		{func(o *order) { o.claim.Spec.Selector = &metav1.LabelSelector{} }, "remove selector", true},
		{func(o *order) { o.claim.Spec.DataSourceRef = &corev1.TypedObjectReference{} }, "dataSource", true},
		{func(o *order) { o.claim.Annotations["volumeType"] = "nfs" }, `"nfs" is unknown`, false},
		{func(o *order) { delete(o.claim.Annotations, storage.AnnSelectedNode) }, "WaitForFirstConsumer", false},
		{func(o *order) { o.class.Parameters = map[string]string{"size": "1"} }, "takes only nodePath", false},
		{reply(volume.Reply{Error: "the disk is full"}), "on one: the disk is full", false},
		{reply(volume.Reply{Error: "not allowed", Refused: true}), "on one: not allowed", true},
		{reply(volume.Reply{Path: "/storage/pvc-2_default_other"}), notAsked, false},
		{reply(volume.Reply{Path: "pvc-1_default_db"}), notAsked, false},
		{reply(volume.Reply{Path: "/storage/../pvc-1_default_db"}), notAsked, false},
	} {
		o := newOrder()
		c.change(o)
		pv, err := o.place(t)
		if pv != nil || !strings.Contains(fmt.Sprint(err), c.want) || retry.IsPermanent(err) != c.permanent {
			t.Errorf("%s: got %v, %v (permanent: %t)", c.want, pv, err, retry.IsPermanent(err))
		}
	}
}

func TestTheSchedulerChoosesAgainWhenTheNodeIsGone(t *testing.T) {
	o := newOrder()
	o.claim.Annotations[storage.AnnSelectedNode] = "gone"
	pv, err := o.place(t)
	if _, chosen := o.claim.Annotations[storage.AnnSelectedNode]; chosen || pv != nil || err != nil {
		t.Errorf("got %v, %v and the annotations %v", pv, err, o.claim.Annotations)
	}
}
