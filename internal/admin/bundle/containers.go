package bundle

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"knarr/internal/addon/source"
)

// maxDepth is far below any pod template, even a custom resource's.
const maxDepth = 32

// addImagesOf finds pod specifications by their shape, in any kind.
func (s *survey) addImagesOf(object []byte, at source.Position) error {
	var header struct{ Kind string }
	if json.Unmarshal(object, &header) == nil && header.Kind == "CustomResourceDefinition" {
		return nil
	}
	return s.search(object, at, maxDepth)
}

func (s *survey) search(value json.RawMessage, at source.Position, depth int) (err error) {
	if depth == 0 || !bytes.Contains(value, []byte(`"image"`)) {
		return nil
	}
	var fields map[string]json.RawMessage
	var items []json.RawMessage
	if json.Unmarshal(value, &fields) == nil {
		err, items = s.addPodImages(fields, at), slices.Collect(maps.Values(fields))
	} else if json.Unmarshal(value, &items) != nil {
		return nil
	}
	for _, item := range items {
		err = errors.Join(err, s.search(item, at, depth-1))
	}
	return err
}

func (s *survey) addPodImages(fields map[string]json.RawMessage, at source.Position) (err error) {
	// What has these names and another shape is not a pod's, and decodes to nothing.
	for _, key := range []string{"containers", "initContainers", "ephemeralContainers"} {
		var containers []struct {
			Image           string
			ImagePullPolicy corev1.PullPolicy
		}
		_ = json.Unmarshal(fields[key], &containers)
		for _, container := range containers {
			err = errors.Join(err, s.add(container.Image, isAlwaysPulled(container.Image, container.ImagePullPolicy), at))
		}
	}
	var volumes []struct{ Image corev1.ImageVolumeSource }
	_ = json.Unmarshal(fields["volumes"], &volumes)
	for _, volume := range volumes {
		image := volume.Image
		err = errors.Join(err, s.add(image.Reference, isAlwaysPulled(image.Reference, image.PullPolicy), at))
	}
	return err
}

func isAlwaysPulled(image string, policy corev1.PullPolicy) bool {
	_, version, hasVersion := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	tag, _, _ := strings.Cut(version, "@")
	return policy == corev1.PullAlways || policy == "" && (!hasVersion || tag == "latest")
}
