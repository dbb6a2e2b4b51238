package compose

import (
	"cmp"
	"path"
	"unicode/utf8"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"
)

// contentKey is the one key in the ConfigMap of a config, or the Secret of a secret.
const contentKey = "content"

// file mounts a config or a secret. dir is where a relative target goes.
func (m mounter) file(s section, reference types.FileReferenceConfig, dir string) {
	at, key := placeOf(reference.Extensions), entryKey{s, reference.Source}
	if _, made := m.made[key]; !made {
		m.made[key] = m.makeFile(m.model[key])
	}
	mode := *cmp.Or(reference.Mode, new(types.FileMode(0o444)))
	if mode < 0 || mode > 0o777 {
		m.failAt(at, m.service.entry, string(s), "the mode must be in octal, such as 0440")
	}
	source := m.made[key].source
	source = *source.DeepCopy()
	if source.Secret != nil {
		source.Secret.DefaultMode = new(int32(mode))
	} else {
		source.ConfigMap.DefaultMode = new(int32(mode))
	}
	target := cmp.Or(reference.Target, reference.Source)
	if !path.IsAbs(target) {
		target = path.Join(dir, target)
	}
	m.pod.inputs = append(m.pod.inputs, m.made[key].digest)
	m.mount(at, string(s), corev1.VolumeMount{
		Name: m.pod.volume(source), MountPath: target, SubPath: contentKey, ReadOnly: true,
	})
}

func (t *translation) makeFile(e *entry) sharedObject {
	var file types.FileObjectConfig
	t.use(e, &file)
	meta := t.meta(t.sharedName(e, file.Name, bool(file.External)))
	meta.Annotations = map[string]string{}
	t.annotate(meta.Annotations, e, "labels", file.Labels)
	// Naming the key makes a pod wait if an external object lacks it.
	keys := []corev1.KeyToPath{{Key: contentKey, Path: contentKey}}
	content := t.contentOf(e, file)
	made := sharedObject{digest: digest(string(content))}
	if e.section == secrets {
		made.source.Secret = &corev1.SecretVolumeSource{SecretName: meta.Name, Items: keys}
	} else {
		made.source.ConfigMap = &corev1.ConfigMapVolumeSource{Items: keys}
		made.source.ConfigMap.Name = meta.Name
	}
	switch {
	case bool(file.External):
	case e.section == secrets:
		t.add(e.at(""), &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{contentKey: content}})
	case utf8.Valid(content):
		t.add(e.at(""), &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{contentKey: string(content)}})
	default:
		t.add(e.at(""), &corev1.ConfigMap{ObjectMeta: meta, BinaryData: map[string][]byte{contentKey: content}})
	}
	return made
}

// contentOf keeps a file's bytes as they are, since only the container knows their format.
func (t *translation) contentOf(e *entry, file types.FileObjectConfig) []byte {
	sources := 0
	for _, given := range []bool{bool(file.External), file.File != "", file.Environment != "", e.fields["content"] != nil} {
		if given {
			sources++
		}
	}
	switch {
	case sources != 1:
		t.fail(e, "", "it needs exactly one of file, environment, content and external")
	case file.File != "":
		t.refuseWritable(e, "file", file.File)
		content, err := t.read(e.at("file"), file.File)
		if err != nil {
			t.fail(e, "file", "cannot read %s: %v", file.File, err)
		}
		return append([]byte{}, content...)
	case file.Environment != "":
		value, isSet := e.scope.variables[file.Environment]
		if !isSet {
			t.fail(e, "environment", "the variable that it names is not set: set it in .env")
		}
		return []byte(value)
	}
	return []byte(file.Content)
}
