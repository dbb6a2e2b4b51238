package compose

import (
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"knarr/internal/protocol/composehelper"
)

type dependency struct {
	on *service
	types.ServiceDependency
	// path is the key that asks for it.
	path string
}

// order returns the services so that each comes after those that it needs.
func (t *translation) order() (ordered []*service) {
	for _, s := range t.services {
		t.findNeeds(s)
	}
	for _, s := range t.services {
		s.runsOnce = t.isOneShot(s)
	}
	entered := map[*service]bool{}
	var visit func(s *service)
	visit = func(s *service) {
		entered[s] = true
		for _, need := range s.needs {
			if !entered[need.on] {
				visit(need.on)
			} else if !slices.Contains(ordered, need.on) {
				t.fail(s.entry, need.path, "%s and %s wait for each other: remove one dependency", s.Name, need.on.Name)
			}
		}
		ordered = append(ordered, s)
	}
	for _, s := range t.services {
		if !entered[s] {
			visit(s)
		}
	}
	return ordered
}

func (t *translation) findNeeds(s *service) {
	need := func(name, path string, how types.ServiceDependency) {
		on := t.service(name)
		switch {
		case on == nil && how.Required:
			t.fail(s.entry, path, "there is no service %q, or its profile is off", name)
		case on == nil:
		case how.Condition == types.ServiceConditionHealthy && !on.hasHealthCheck():
			t.fail(s.entry, path, "%s has no healthcheck.test, and Kubernetes does not run an image's own: add one", name)
		case conditionOf(how) == "":
			t.fail(s.entry, path, "the condition must be %s, %s or %s", types.ServiceConditionStarted,
				types.ServiceConditionHealthy, types.ServiceConditionCompletedSuccessfully)
		case !slices.ContainsFunc(s.needs, func(d dependency) bool { return d.on == on }):
			s.needs = append(s.needs, dependency{on, how, path})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.DependsOn)) {
		need(name, "depends_on."+name, s.DependsOn[name])
	}
	started := types.ServiceDependency{Condition: types.ServiceConditionStarted, Required: true}
	for _, link := range s.Links {
		name, _, _ := strings.Cut(link, ":")
		need(name, "links", started)
	}
	if name, joins := strings.CutPrefix(s.NetworkMode, types.ServicePrefix); joins {
		need(name, "network_mode", started)
	}
}

func conditionOf(d types.ServiceDependency) composehelper.Condition {
	return map[string]composehelper.Condition{
		types.ServiceConditionStarted:               composehelper.Started,
		types.ServiceConditionHealthy:               composehelper.Healthy,
		types.ServiceConditionCompletedSuccessfully: composehelper.Completed,
	}[d.Condition]
}

// awaited reports whether some service waits for s in one of these ways, or in any way if none is given.
func (t *translation) awaited(s *service, conditions ...composehelper.Condition) bool {
	return slices.ContainsFunc(t.services, func(other *service) bool {
		return slices.ContainsFunc(other.needs, func(d dependency) bool {
			return d.on == s && (len(conditions) == 0 || slices.Contains(conditions, conditionOf(d.ServiceDependency)))
		})
	})
}

// addWaits holds a service back until those in other pods are ready for it. Within a pod,
// the order of the containers does that.
func (t *translation) addWaits(p *pod, s *service) {
	for _, need := range s.needs {
		other, condition := need.on.pod, conditionOf(need.ServiceDependency)
		if other == p || other.replicas == 0 {
			continue
		}
		wait := composehelper.Wait{
			Workload: other.name, IsJob: other.isJob(), Container: safeName(need.on.Name),
			Condition: condition, Optional: !need.Required,
		}
		container := helper(safeName("wait-until", need.on.Name, string(condition)), wait.Arguments())
		if slices.ContainsFunc(p.spec.InitContainers, func(c corev1.Container) bool { return c.Name == container.Name }) {
			continue
		}
		// Only this container gets the account's token.
		container.VolumeMounts = []corev1.VolumeMount{{
			Name: p.volume(tokenVolume()), MountPath: composehelper.AccountDir, ReadOnly: true,
		}}
		container.SecurityContext.RunAsNonRoot = new(true)
		container.SecurityContext.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
		p.spec.InitContainers, p.spec.ServiceAccountName = append(p.spec.InitContainers, container), t.waitingAccount(s)
	}
}

func helper(name string, arguments []string) corev1.Container {
	return corev1.Container{
		Name: name, Image: composehelper.Image, ImagePullPolicy: corev1.PullIfNotPresent, Args: literal(arguments),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
}

func tokenVolume() corev1.VolumeSource {
	authority := corev1.LocalObjectReference{Name: "kube-root-ca.crt"}
	namespace := corev1.DownwardAPIVolumeFile{
		Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"},
	}
	return corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(3600))}},
		{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: authority}},
		{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{namespace}}},
	}}}
}

// waitingAccount may see how the namespace's workloads are doing, and nothing else.
func (t *translation) waitingAccount(first *service) string {
	name, key := t.objectName("depends-on"), entryKey{topLevel, "account"}
	if _, made := t.made[key]; made {
		return name
	}
	t.made[key] = sharedObject{}
	at := first.entry.at(first.needs[0].path)
	t.add(at, &corev1.ServiceAccount{ObjectMeta: t.meta(name), AutomountServiceAccountToken: new(false)})
	t.add(at, &rbacv1.Role{ObjectMeta: t.meta(name), Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}},
		{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, Verbs: []string{"get"}},
		{APIGroups: []string{"batch"}, Resources: []string{"jobs"}, Verbs: []string{"get"}},
	}})
	t.add(at, &rbacv1.RoleBinding{
		ObjectMeta: t.meta(name),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
		// With no namespace, the subject is in that of the binding.
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: name}},
	})
	return name
}
