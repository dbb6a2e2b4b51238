package compose

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These are the values of a volume's label.
const (
	// anyonesVolume is one that other projects may write to as well.
	anyonesVolume = "writes"
	// ownVolume is in the project's folder, so its writers are of this project, whatever that was called then.
	ownVolume = "owns"
)

// writesTo takes a value for the label, and the words that identify a volume throughout the cluster.
func (p *pod) writesTo(whose string, volume ...string) {
	if label := volumeLabel + digest(volume...); !slices.Contains(p.writes, label) {
		p.writes, p.labels[label] = append(p.writes, label), whose
	}
}

// excludeOtherWriters keeps a pod from starting beside one that writes to the same volume, unless the file
// has them share it. The Recreate strategy alone covers neither a deleted pod that is still stopping, nor
// a replaced Job, nor a renamed service whose old Deployment has yet to be pruned.
func (t *translation) excludeOtherWriters(p *pod) {
	var terms []corev1.PodAffinityTerm
	for _, label := range p.writes {
		var sharers []string
		for _, other := range t.pods {
			if slices.Contains(other.writes, label) && (other != p || p.replicas > 1) {
				sharers = append(sharers, other.name)
			}
		}
		rivals := &metav1.LabelSelector{MatchLabels: map[string]string{label: p.labels[label]}}
		if p.labels[label] != ownVolume {
			rivals.MatchLabels[ProjectLabel] = t.id
		}
		if len(sharers) > 0 {
			rivals.MatchExpressions = []metav1.LabelSelectorRequirement{
				{Key: ServiceLabel, Operator: metav1.LabelSelectorOpNotIn, Values: slices.Sorted(slices.Values(sharers))},
			}
		}
		// A change of strategy moves a project, with its bind mounts, to another namespace.
		terms = append(terms, corev1.PodAffinityTerm{
			LabelSelector: rivals, NamespaceSelector: &metav1.LabelSelector{}, TopologyKey: corev1.LabelHostname,
		})
	}
	if len(terms) > 0 {
		p.spec.Affinity = cmp.Or(p.spec.Affinity, &corev1.Affinity{})
		p.spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
	}
}

// WrittenBy names the claims and the host's paths that a project's pod may write to. A path in the project's
// folder is relative to that, since a container keeps its mount when the folder is renamed.
func WrittenBy(namespace string, pod corev1.PodSpec) (written []string) {
	sources := map[string]corev1.VolumeSource{}
	for _, volume := range pod.Volumes {
		sources[volume.Name] = volume.VolumeSource
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		folder := ""
		for _, mount := range container.VolumeMounts {
			if marker := sources[mount.Name].HostPath; marker != nil && mount.MountPath == markerMount {
				folder = filepath.Dir(marker.Path)
			}
		}
		for _, mount := range container.VolumeMounts {
			switch source := sources[mount.Name]; {
			case mount.ReadOnly:
			case source.PersistentVolumeClaim != nil:
				written = append(written, "the claim "+namespace+"/"+source.PersistentVolumeClaim.ClaimName)
			case source.HostPath == nil || within("/dev", source.HostPath.Path):
			case folder != "" && within(folder, source.HostPath.Path):
				written = append(written, "."+strings.TrimPrefix(source.HostPath.Path, folder))
			default:
				written = append(written, source.HostPath.Path)
			}
		}
	}
	return written
}
