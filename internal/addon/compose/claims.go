package compose

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// volumeSource returns what a top-level volume has become.
func (t *translation) volumeSource(name string) corev1.VolumeSource {
	key := entryKey{volumes, name}
	if _, made := t.made[key]; !made {
		t.made[key] = sharedObject{source: t.makeVolume(t.model[key])}
	}
	return t.made[key].source
}

func (t *translation) makeVolume(e *entry) corev1.VolumeSource {
	var volume volumeSettings
	t.use(e, &volume)
	claim := t.newClaim(t.sharedName(e, volume.Name, bool(volume.External)))
	options := volume.DriverOpts
	switch {
	case volume.Driver != "" && volume.Driver != "local":
		t.fail(e, "driver", "Docker's plugins do not run here: remove it, and name a class in x-knarr.storageClass")
	case e.fields["x-knarr"] != nil && (bool(volume.External) || len(options) > 0):
		t.fail(e, "x-knarr", "knarr makes no claim for this volume: remove it")
	case bool(volume.External):
		return claimSource(claim.Name)
	case options["o"] == "bind" && options["device"] != "" && !strings.HasPrefix(options["device"], "~"):
		return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{
			Path: absolute(e.scope.path(options["device"])), Type: new(corev1.HostPathDirectory),
		}}
	case len(options) > 0:
		t.fail(e, "driver_opts", "only o: bind with a path as device carries over: mount the share on the host and "+
			"bind it, or declare a claim and mark this volume external")
	}
	if volume.Knarr.Size != "" {
		wanted, err := resource.ParseQuantity(volume.Knarr.Size)
		if err != nil || wanted.Sign() <= 0 {
			t.fail(e, "x-knarr.size", "it must be a size such as 20Gi")
		}
		claim.Spec.Resources.Requests[corev1.ResourceStorage] = wanted
	}
	if volume.Knarr.StorageClass != "" {
		claim.Spec.StorageClassName = &volume.Knarr.StorageClass
	}
	claim.Annotations = map[string]string{}
	t.annotate(claim.Annotations, e, "labels", volume.Labels)
	return t.addClaim(e.at(""), claim)
}

// sharedName is the name of a top-level entry's object. Like Docker, it puts no prefix before a given name.
func (t *translation) sharedName(e *entry, given string, external bool) string {
	if given == "" && !external {
		return t.objectName(e.name)
	}
	// An object that exists already may have dots in its name.
	labels := strings.Split(cmp.Or(given, e.name), ".")
	for i := range labels {
		labels[i] = safeName(labels[i])
	}
	return strings.Join(labels, ".")
}

// newClaim asks for a nominal size, which local volumes do not enforce.
func (t *translation) newClaim(name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: t.meta(name), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceStorage: *size(1 << 30)},
		},
	}}
}

func (t *translation) addClaim(at Position, claim *corev1.PersistentVolumeClaim) corev1.VolumeSource {
	t.add(at, claim)
	return claimSource(claim.Name)
}

func claimSource(name string) corev1.VolumeSource {
	return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
}
