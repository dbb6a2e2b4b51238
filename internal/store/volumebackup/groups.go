package volumebackup

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"knarr/internal/base/kubeclient"
	"knarr/internal/protocol/volume"
)

// group is volumes of one node that pods tie together. They are saved as of one
// moment, since a database may keep its log on one and its tables on another.
type group struct {
	volumes []*Volume
	pods    []volume.Pod
	// failure is a pod's annotation that cannot be followed.
	failure error
}

// ClaimsOf lists a pod's claims as NAMESPACE/NAME.
func ClaimsOf(pod *corev1.Pod) (claims []string) {
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			claims = append(claims, pod.Namespace+"/"+v.PersistentVolumeClaim.ClaimName)
		} else if v.Ephemeral != nil {
			claims = append(claims, pod.Namespace+"/"+pod.Name+"-"+v.Name)
		}
	}
	return claims
}

// groupsOf takes the volumes and the pods of one node.
func groupsOf(volumes []*Volume, pods []corev1.Pod) (groups []*group) {
	for _, v := range volumes {
		groups = append(groups, &group{volumes: []*Volume{v}})
	}
	for _, pod := range pods {
		if kubeclient.PodHasEnded(&pod) {
			continue
		}
		claims, merged := ClaimsOf(&pod), &group{}
		groups = slices.DeleteFunc(groups, func(g *group) bool {
			used := slices.ContainsFunc(g.volumes, func(v *Volume) bool { return slices.Contains(claims, v.Claim) })
			if used {
				merged.volumes, merged.pods = append(merged.volumes, g.volumes...), append(merged.pods, g.pods...)
				merged.failure = cmp.Or(merged.failure, g.failure)
			}
			return used
		})
		if len(merged.volumes) == 0 {
			continue
		}
		settings, err := settingsOf(&pod)
		if err != nil {
			merged.failure = fmt.Errorf("the pod %s/%s: %w", pod.Namespace, pod.Name, err)
		} else if settings.Timeout > 0 || len(settings.Command) > 0 {
			merged.pods = append(merged.pods, settings)
		}
		groups = append(groups, merged)
	}
	return groups
}

func settingsOf(pod *corev1.Pod) (settings volume.Pod, err error) {
	annotation := func(name string) string { return strings.TrimSpace(pod.Annotations[name]) }
	settings.UID = string(pod.UID)
	if text := annotation(volume.TimeoutAnnotation); text != "" {
		settings.Timeout, err = time.ParseDuration(text)
		if err != nil || settings.Timeout < time.Second || settings.Timeout > saveTimeout {
			return settings, fmt.Errorf("its %s is %.40q: give a time from 1s to 6h, such as 2m",
				volume.TimeoutAnnotation, text)
		}
	}
	command := annotation(volume.CommandAnnotation)
	if command == "" {
		return settings, nil
	}
	// A shell command may start with a bracket too.
	if json.Unmarshal([]byte(command), &settings.Command) != nil {
		settings.Command = []string{"sh", "-c", command}
	} else if len(settings.Command) == 0 {
		return settings, fmt.Errorf("its %s is an empty list: name a program, or remove it", volume.CommandAnnotation)
	}
	containers := slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers)
	settings.Container = cmp.Or(annotation(volume.ContainerAnnotation), containers[0].Name)
	if !slices.ContainsFunc(containers, func(c corev1.Container) bool { return c.Name == settings.Container }) {
		return settings, fmt.Errorf("its %s is %.70q: name one of its containers",
			volume.ContainerAnnotation, settings.Container)
	}
	return settings, nil
}
