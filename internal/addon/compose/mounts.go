package compose

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"

	"knarr/internal/protocol/composehelper"
)

// A mounter collects the mounts of one container.
type mounter struct {
	*translation
	pod       *pod
	service   *service
	container *corev1.Container
}

func (t *translation) addMounts(p *pod, s *service, c *corev1.Container) {
	m := mounter{t, p, s, c}
	fill := helper(safeName("fill-volumes-of", s.Name), []string{composehelper.FillCommand})
	for _, volume := range s.Volumes {
		at := placeOf(volume.Extensions)
		switch volume.Type {
		case types.VolumeTypeBind:
			m.bind(volume)
		case types.VolumeTypeVolume:
			m.namedVolume(volume, &fill)
		case types.VolumeTypeTmpfs:
			limit := cmp.Or(volume.Tmpfs, &types.ServiceVolumeTmpfs{}).Size
			m.inMemory(at, "volumes", corev1.VolumeMount{MountPath: volume.Target, ReadOnly: volume.ReadOnly}, limit)
		default:
			t.failAt(at, s.entry, "volumes", "the type must be volume, bind or tmpfs")
		}
	}
	if len(fill.VolumeMounts) > 0 {
		image := corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: c.Image, PullPolicy: c.ImagePullPolicy}}
		fill.VolumeMounts = append(fill.VolumeMounts,
			corev1.VolumeMount{Name: p.volume(image), MountPath: composehelper.ImageDir, ReadOnly: true})
		fill.SecurityContext.RunAsUser, fill.SecurityContext.RunAsGroup = new(int64(0)), new(int64(0))
		p.spec.InitContainers = append(p.spec.InitContainers, fill)
	}
	for _, tmpfs := range s.Tmpfs {
		m.tmpfs(tmpfs)
	}
	if s.ShmSize > 0 {
		m.inMemory(s.entry.at("shm_size"), "shm_size", corev1.VolumeMount{MountPath: "/dev/shm"}, s.ShmSize)
	}
	for _, device := range s.Devices {
		m.device(device)
	}
	for _, config := range s.Configs {
		m.file(configs, types.FileReferenceConfig(config), "/")
	}
	for _, secret := range s.Secrets {
		m.file(secrets, types.FileReferenceConfig(secret), "/run/secrets")
	}
}

func (m mounter) mount(at Position, key string, mount corev1.VolumeMount) {
	mount.MountPath = path.Clean(mount.MountPath)
	isTaken := func(other corev1.VolumeMount) bool { return other.MountPath == mount.MountPath }
	if !path.IsAbs(mount.MountPath) || slices.ContainsFunc(m.container.VolumeMounts, isTaken) {
		m.failAt(at, m.service.entry, key, "the target must be an absolute path that nothing else is mounted at")
	}
	m.container.VolumeMounts = append(m.container.VolumeMounts, mount)
}

// namedVolume also has fill copy the image's files into a volume that is empty, as Docker does.
func (m mounter) namedVolume(volume types.ServiceVolumeConfig, fill *corev1.Container) {
	at, options := placeOf(volume.Extensions), cmp.Or(volume.Volume, &types.ServiceVolumeVolume{})
	var source corev1.VolumeSource
	if volume.Source != "" {
		source = m.volumeSource(volume.Source)
	} else {
		// Docker keeps an anonymous volume when it updates a container.
		if m.pod.replicas > 1 {
			m.failAt(at, m.service.entry, "volumes",
				"replicas cannot each have a volume: name it to share it, or use tmpfs")
		}
		source = m.addClaim(at, m.newClaim(m.objectName(m.service.Name, digest(volume.Target))))
	}
	name := m.pod.volume(source)
	m.mount(at, "volumes", corev1.VolumeMount{
		Name: name, MountPath: volume.Target, ReadOnly: volume.ReadOnly, SubPath: options.Subpath,
	})
	if source.HostPath != nil {
		m.useHostPath(at, source.HostPath.Path, volume.ReadOnly)
	} else if !volume.ReadOnly && source.PersistentVolumeClaim != nil {
		m.pod.writesTo(anyonesVolume, m.namespace, source.PersistentVolumeClaim.ClaimName)
	}
	if source.PersistentVolumeClaim != nil && !options.NoCopy && options.Subpath == "" {
		dir := "/volumes/" + strconv.Itoa(len(fill.VolumeMounts))
		fill.VolumeMounts = append(fill.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: dir})
		fill.Args = append(fill.Args, literal([]string{volume.Target, dir})...)
	}
}

func (m mounter) tmpfs(written string) {
	target, options, _ := strings.Cut(written, ":")
	at := m.service.entry.at("tmpfs")
	var limit types.UnitBytes
	for option := range strings.SplitSeq(options, ",") {
		value, isSize := strings.CutPrefix(option, "size=")
		isUsual := slices.Contains([]string{"", "rw", "exec", "mode=1777", "mode=777", "mode=0777"}, option)
		if !isUsual && (!isSize || limit.DecodeMapstructure(value) != nil) {
			m.failAt(at, m.service.entry, "tmpfs", "of its options, only size carries over: remove %.40q", option)
		}
	}
	m.inMemory(at, "tmpfs", corev1.VolumeMount{MountPath: target}, limit)
}

func (m mounter) inMemory(at Position, key string, mount corev1.VolumeMount, limit types.UnitBytes) {
	dir := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}
	if limit > 0 {
		dir.SizeLimit = size(int64(limit))
	}
	mount.Name = m.pod.volume(corev1.VolumeSource{EmptyDir: dir}, m.service.Name, mount.MountPath)
	m.mount(at, key, mount)
}
