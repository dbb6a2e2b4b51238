package compose

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/protocol/composehelper"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// A pod is the services that share a network stack, which is usually one.
type pod struct {
	name string
	// members are in the order in which they start.
	members             []*service
	replicas            int32
	spec                corev1.PodSpec
	labels, annotations map[string]string
	// inputs are digests of what the pod reads at its start but does not spell out.
	inputs []string
	// writes are the labels of the volumes that it may write to.
	writes    []string
	hostPorts []corev1.ContainerPort
	// usesHost says that it matters which host the pod runs on.
	usesHost bool
}

func (p *pod) isJob() bool {
	return !slices.ContainsFunc(p.members, func(s *service) bool { return !s.runsOnce })
}

func (t *translation) group(ordered []*service) {
	names := map[string]*service{}
	for _, s := range ordered {
		if other := names[safeName(s.Name)]; other != nil {
			t.fail(s.entry, "", "in Kubernetes it has the same name as %s: rename one", other.Name)
		}
		names[safeName(s.Name)] = s
		owner, joins := strings.CutPrefix(s.NetworkMode, types.ServicePrefix)
		switch {
		case t.strategy == singlePod && len(t.pods) > 0:
			s.pod = t.pods[0]
		case t.strategy == singlePod:
			s.pod = &pod{name: t.id}
		case joins:
			s.pod = t.service(owner).pod
		default:
			s.pod = &pod{name: t.objectName(s.Name)}
		}
		s.pod.members = append(s.pod.members, s)
		t.pods = append(slices.DeleteFunc(t.pods, func(p *pod) bool { return p == s.pod }), s.pod)
	}
	for _, p := range t.pods {
		t.countReplicas(p)
	}
}

func (t *translation) countReplicas(p *pod) {
	count := p.members[0].GetScale()
	for _, s := range p.members {
		path := "scale"
		if s.Scale == nil {
			path = "deploy.replicas"
		}
		switch {
		case s.GetScale() < 0 || s.GetScale() > math.MaxInt32:
			t.fail(s.entry, path, "it is out of range")
		case s.Deploy != nil && s.Deploy.Replicas != nil && *s.Deploy.Replicas != s.GetScale():
			t.fail(s.entry, path, "it differs from deploy.replicas: remove one")
		case s.GetScale() != count:
			t.fail(s.entry, path, "it shares a pod with %s, so both need the same number of replicas", p.members[0].Name)
		}
	}
	p.replicas = int32(count)
}

// buildPod lets Kubernetes start the members in order: a task is an init container,
// and a server that others wait for is a sidecar.
func (t *translation) buildPod(p *pod) {
	p.labels, p.annotations = t.selector(p), map[string]string{}
	p.spec.AutomountServiceAccountToken, p.spec.EnableServiceLinks = new(false), new(false)
	t.applyPodSettings(p)
	for i, s := range p.members {
		t.addWaits(p, s)
		container := t.container(p, s)
		t.publish(p, s)
		isLast := i == len(p.members)-1
		switch {
		case isLast && (p.isJob() || !s.runsOnce), !s.runsOnce && !t.awaited(s):
			p.spec.Containers = append(p.spec.Containers, container)
			continue
		case s.runsOnce:
			container.StartupProbe, container.ReadinessProbe = nil, nil
		default:
			container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			if !t.awaited(s, composehelper.Healthy) {
				// It would hold back the containers after it.
				container.StartupProbe = nil
			}
		}
		p.spec.InitContainers = append(p.spec.InitContainers, container)
	}
	if len(p.spec.Containers) == 0 {
		p.spec.Containers = []corev1.Container{helper("knarr-idle", []string{composehelper.IdleCommand})}
	}
	// The kubelet forwards only the ports of ordinary containers.
	p.spec.Containers[0].Ports = p.hostPorts
	if p.usesHost {
		t.keepOnHost(p)
	}
}

func (t *translation) selector(p *pod) map[string]string {
	return map[string]string{ProjectLabel: t.id, ServiceLabel: p.name}
}

// volume adds a volume to the pod unless it has it, and returns its name.
func (p *pod) volume(source corev1.VolumeSource, distinction ...string) string {
	name := "volume-" + digest(append(distinction, encoded(source))...)
	if !slices.ContainsFunc(p.spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }) {
		p.spec.Volumes = append(p.spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	}
	return name
}

// encoded is for the API's types, which always encode.
func encoded[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func (p *pod) revision() string {
	return digest(encoded(p.spec), encoded(p.labels), encoded(p.annotations), encoded(p.inputs))
}

// followRestarts makes a pod roll with the services that a member depends on with restart: true.
func (p *pod) followRestarts(s *service) {
	for _, need := range s.needs {
		if need.Restart && need.on.pod != p {
			p.inputs = append(p.inputs, need.on.pod.revision())
		}
	}
}

func (t *translation) addWorkload(p *pod) {
	t.excludeOtherWriters(p)
	template := corev1.PodTemplateSpec{Spec: p.spec}
	template.Labels, template.Annotations = maps.Clone(p.labels), p.annotations
	template.Labels[revisionLabel] = p.revision()
	meta := t.meta(p.name)
	// A Job cannot be edited, and neither can a selector.
	meta.Labels, meta.Annotations = t.selector(p), map[string]string{k3sv1.ReplaceAnnotation: "true"}
	for _, s := range p.members {
		if s.Deploy != nil {
			t.annotate(meta.Annotations, s.entry, "deploy.labels", s.Deploy.Labels)
		}
	}
	at := p.members[0].entry.at("")
	if !p.isJob() {
		t.add(at, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
			Replicas: &p.replicas, Selector: &metav1.LabelSelector{MatchLabels: t.selector(p)}, Template: template,
			Strategy: appsv1.DeploymentStrategy{Type: t.updateStrategy(p)},
		}})
		return
	}
	policy, retries := t.restartPolicy(p.members[len(p.members)-1])
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	if policy == types.RestartPolicyOnFailure {
		template.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	}
	t.add(at, &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{
		Parallelism: &p.replicas, Completions: &p.replicas, BackoffLimit: &retries, Template: template,
	}})
}

// updateStrategy stops the old pod first, as Docker does, unless the service is made to run side by side.
func (t *translation) updateStrategy(p *pod) appsv1.DeploymentStrategyType {
	const path = "deploy.update_config.order"
	exclusive := len(p.writes) > 0 || len(p.hostPorts) > 0 || p.spec.HostNetwork
	rolls := p.replicas > 1
	for _, s := range p.members {
		if s.Deploy == nil || s.Deploy.UpdateConfig == nil {
			continue
		}
		switch order := s.Deploy.UpdateConfig.Order; {
		case order == "start-first" && exclusive:
			t.fail(s.entry, path, "two versions would share a volume or a port of the host: use stop-first")
		case order == "start-first", order == "stop-first":
			rolls = order == "start-first"
		case order != "":
			t.fail(s.entry, path, "it must be start-first or stop-first")
		}
	}
	if rolls && !exclusive {
		return appsv1.RollingUpdateDeploymentStrategyType
	}
	return appsv1.RecreateDeploymentStrategyType
}
