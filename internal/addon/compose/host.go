package compose

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/protocol/datamarker"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

const (
	serverLabel = "node-role.kubernetes.io/control-plane"
	localClass  = "local-path"
	// markerMount is where a container that writes to the project's folder has the folder's marker.
	markerMount = "/.knarr-not-manifests"
)

func (t *translation) findWritable() {
	for _, s := range t.services {
		for _, volume := range s.Volumes {
			switch {
			case volume.ReadOnly || volume.Source == "":
			case volume.Type == types.VolumeTypeBind:
				t.writable = append(t.writable, absolute(volume.Source))
			case volume.Type == types.VolumeTypeVolume && t.volumeSource(volume.Source).HostPath != nil:
				t.writable = append(t.writable, t.volumeSource(volume.Source).HostPath.Path)
			}
		}
	}
}

func (m mounter) bind(volume types.ServiceVolumeConfig) {
	at, e := placeOf(volume.Extensions), m.service.entry
	if volume.Source == "" {
		m.failAt(at, e, "volumes", "a bind mount needs a source")
		return
	}
	// With no type, the runtime makes a directory of a path that is missing, as Docker does.
	source := &corev1.HostPathVolumeSource{Path: absolute(volume.Source)}
	mount := corev1.VolumeMount{MountPath: volume.Target, ReadOnly: volume.ReadOnly}
	options := cmp.Or(volume.Bind, &types.ServiceVolumeBind{})
	switch options.Propagation {
	case "", types.PropagationPrivate, types.PropagationRPrivate:
	case types.PropagationSlave, types.PropagationRSlave:
		mount.MountPropagation = new(corev1.MountPropagationHostToContainer)
	default:
		if !m.service.Privileged {
			m.failAt(at, e, "volumes", "Kubernetes shares mounts back only from a privileged container: use rslave")
		}
		mount.MountPropagation = new(corev1.MountPropagationBidirectional)
	}
	if options.SELinux != "" {
		m.note("knarr does not relabel the host's files, so under SELinux a mount with :z needs " +
			"`chcon -Rt container_file_t`")
	}
	// A missing file that only the user can supply must not become a directory.
	isInput := volume.ReadOnly && within(m.absolute, source.Path) &&
		!slices.ContainsFunc(m.writable, func(dir string) bool { return within(dir, source.Path) })
	if isInput || m.forbidsCreating(volume) {
		m.watchBound(at, volume.Source, isInput)
	}
	m.useHostPath(at, source.Path, volume.ReadOnly)
	mount.Name = m.pod.volume(corev1.VolumeSource{HostPath: source})
	m.mount(at, "volumes", mount)
}

// forbidsCreating reports whether a mount has create_host_path: false. The decoded value cannot
// tell that from a key that is left out.
func (m mounter) forbidsCreating(volume types.ServiceVolumeConfig) bool {
	written, _ := m.service.entry.fields["volumes"].([]any)
	return slices.ContainsFunc(written, func(item any) bool {
		fields := item.(map[string]any)
		bind, _ := fields["bind"].(map[string]any)
		return fields["target"] == volume.Target && bind["create_host_path"] != nil && !bool(volume.Bind.CreateHostPath)
	})
}

// watchBound requires a path to exist. If it is an input, an edit to it rolls the pod, whose mount
// would otherwise keep the file that an editor has replaced.
func (m mounter) watchBound(at Position, path string, isInput bool) {
	info, err := os.Stat(path)
	if err == nil && (!isInput || !info.Mode().IsRegular() || info.Size() > maxFileBytes) {
		return
	}
	content, err := m.Files.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		m.failAt(at, m.service.entry, "volumes", "%s does not exist: create it", path)
	}
	if isInput && m.spend(at, len(content)) {
		m.pod.inputs = append(m.pod.inputs, digest(string(content)))
	}
}

// useHostPath keeps a container from writing what knarr would then apply with all its rights.
func (m mounter) useHostPath(at Position, path string, readOnly bool) {
	fail := func(problem string) { m.failAt(at, m.service.entry, "volumes", "%s", problem) }
	target, folder, manifests := withoutLinks(path), withoutLinks(m.absolute), withoutLinks(m.ManifestsDir)
	inFolder := within(folder, target) || within(m.absolute, path)
	isMounted := func(file string) bool { return within(target, file) }
	switch {
	case filepath.Base(path) == "docker.sock":
		fail("there is no Docker here to answer on this socket: remove the mount, or the service if it needs Docker")
	case inFolder && m.absolute == m.ManifestsDir:
		fail("knarr would take these files for manifests: move the project into a folder of its own")
	case readOnly:
	case slices.ContainsFunc(m.definitions, isMounted):
		fail("the container could rewrite the project, which knarr would then apply: add :ro, or mount a subfolder")
	case m.ManifestsDir != "" && !within(folder, target) &&
		(within(manifests, target) || !inFolder && within(m.ManifestsDir, path)):
		fail("the container could write manifests, which knarr would then apply: add :ro, or mount another folder")
	case inFolder:
		m.markWritten(m.absolute, path)
		m.markWritten(folder, target)
		m.pod.writesTo(ownVolume, path)
	default:
		m.pod.writesTo(anyonesVolume, path)
	}
	m.pod.usesHost = true
}

// markWritten also mounts the marker. Whenever a container starts where the folder has been moved away, or has
// never been, the runtime makes the missing paths. Those must include the marker, or else knarr would
// apply what the container writes.
func (m mounter) markWritten(folder, path string) {
	if below, inside := strings.CutPrefix(path, folder+"/"); inside {
		m.result.Written = append(m.result.Written, below)
	}
	isMarker := func(mount corev1.VolumeMount) bool { return mount.MountPath == markerMount }
	if slices.ContainsFunc(m.container.VolumeMounts, isMarker) {
		return
	}
	marker := &corev1.HostPathVolumeSource{Path: filepath.Join(m.absolute, datamarker.Name)}
	name := m.pod.volume(corev1.VolumeSource{HostPath: marker})
	m.container.VolumeMounts = append(m.container.VolumeMounts,
		corev1.VolumeMount{Name: name, MountPath: markerMount, ReadOnly: true})
}

// refuseWritable is for a file whose content goes into an object. A container could put a link in its
// place, or a variable into it, and so get secrets that were not meant for it.
func (t *translation) refuseWritable(e *entry, key, path string) {
	file := absolute(path)
	holds := func(dir string) bool { return within(dir, file) || within(withoutLinks(dir), withoutLinks(file)) }
	if slices.ContainsFunc(t.writable, holds) {
		t.fail(e, key, "a container could rewrite %s, which knarr would then read: move it, or mount it :ro", path)
	}
}

func (m mounter) device(device types.DeviceMapping) {
	at := placeOf(device.Extensions)
	switch {
	case !filepath.IsAbs(device.Source):
		m.failAt(at, m.service.entry, "devices", "only a device's path carries over")
	case !m.service.Privileged && device.Source != "/dev/net/tun":
		m.failAt(at, m.service.entry, "devices", "Kubernetes opens a device only to a privileged container: "+
			"add privileged: true, which opens all of them, or remove it")
	case device.Permissions != "" && !strings.Contains(device.Permissions, "w"):
		m.failAt(at, m.service.entry, "devices", "Kubernetes cannot make a device read-only: remove the permissions")
	}
	m.pod.usesHost = true
	name := m.pod.volume(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: device.Source}})
	m.mount(at, "devices", corev1.VolumeMount{Name: name, MountPath: cmp.Or(device.Target, device.Source)})
}

// keepOnHost runs a pod on the named node, or else on a server, where the project's files are.
func (t *translation) keepOnHost(p *pod) {
	if node := t.settings.Knarr.Node; node != "" {
		isNode := corev1.NodeSelectorRequirement{
			Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node},
		}
		p.spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{isNode}}},
			},
		}}
		return
	}
	// A pod that moved among several servers would find other files at the same path. A local volume
	// that nothing mounts ties all such pods to the server that the first one ran on.
	key := entryKey{topLevel, "host"}
	if _, made := t.made[key]; !made {
		claim := t.newClaim(t.objectName("knarr-host"))
		claim.Spec.StorageClassName, claim.Annotations = new(localClass), map[string]string{k3sv1.PruneAnnotation: "true"}
		t.made[key] = sharedObject{source: t.addClaim(p.members[0].entry.at(""), claim)}
	}
	p.volume(t.made[key].source)
	p.spec.NodeSelector[serverLabel] = "true"
}
