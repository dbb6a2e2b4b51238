package localpath

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storage "k8s.io/component-helpers/storage/volume"

	"knarr/internal/protocol/volume"
)

func TestReclaim(t *testing.T) {
	type changes = []func(*corev1.PersistentVolume)
	deleted := func(pv *corev1.PersistentVolume) { pv.DeletionTimestamp = new(metav1.Now()) }
	bound := func(pv *corev1.PersistentVolume) { pv.Status.Phase = corev1.VolumeBound }
	retained := func(pv *corev1.PersistentVolume) { pv.Spec.PersistentVolumeReclaimPolicy = "Retain" }
	foreign := func(pv *corev1.PersistentVolume) { pv.Annotations[storage.AnnDynamicallyProvisioned] = "nfs" }
	reserved := func(pv *corev1.PersistentVolume) { pv.Spec.ClaimRef.UID = "" }
	hostPath := func(pv *corev1.PersistentVolume) {
		pv.Spec.HostPath, pv.Spec.Local = &corev1.HostPathVolumeSource{Path: pv.Spec.Local.Path}, nil
	}
	on := func(node string) func(*corev1.PersistentVolume) {
		return func(pv *corev1.PersistentVolume) { pv.Annotations[volume.NodeAnnotation] = node }
	}
	failure, refusal := volume.Reply{Error: "busy"}, volume.Reply{Error: "not a volume", Refused: true}
	for _, c := range []struct {
		name               string
		changes            changes
		reply              volume.Reply
		asks, stays, fails bool
	}{
		{name: "released", asks: true},
		{name: "a hostPath", changes: changes{hostPath}, asks: true},
		{name: "bound", changes: changes{bound}, stays: true},
		{name: "deleted while bound", changes: changes{bound, deleted}, stays: true},
		{name: "retained", changes: changes{retained}, stays: true},
		{name: "retained and deleted", changes: changes{retained, deleted}},
		{name: "another provisioner's", changes: changes{foreign}, stays: true},
		{name: "reserved for a new claim", changes: changes{reserved}, stays: true},
		{name: "its Node is gone", changes: changes{on("gone")}},
		{name: "it names no node", changes: changes{on("")}, stays: true, fails: true},
		{name: "refused", reply: refusal, asks: true, stays: true, fails: true},
		{name: "refused and deleted", changes: changes{deleted}, reply: refusal, asks: true},
		{name: "failed and deleted", changes: changes{deleted}, reply: failure, asks: true, stays: true, fails: true},
	} {
		o, one := newOrder(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "one"}}
		pv := newVolume("pvc-1", "/storage/db", o.claim, o.class, one)
		pv.Status.Phase = corev1.VolumeReleased
		for _, change := range c.changes {
			change(pv)
		}
		node := &fakeNode{reply: c.reply}
		p := newProvisioner(node, pv)
		err := p.reclaim(t.Context(), pv.Name)
		left, absent := p.client.CoreV1().PersistentVolumes().Get(t.Context(), pv.Name, metav1.GetOptions{})
		stays := absent == nil && slices.Contains(left.Finalizers, finalizer)
		var want []volume.Request
		if c.asks {
			want = []volume.Request{{Volume: "pvc-1", Delete: "/storage/db"}}
		}
		if !slices.Equal(node.asked, want) || stays != c.stays || (err != nil) != c.fails {
			t.Errorf("%s: asked %+v, stays: %t, error: %v", c.name, node.asked, stays, err)
		}
	}
}
