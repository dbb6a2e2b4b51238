package compose

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// isResolvable reports whether a name can be a Service's, once its underscores are hyphens.
func isResolvable(name string) bool {
	return safeName(name) == strings.ToLower(strings.ReplaceAll(name, "_", "-"))
}

// An alias is a name by which the other services reach one.
type alias struct {
	name string
	// from and path say where it is declared.
	from *entry
	path string
}

func (t *translation) aliasesOf(s *service) []alias {
	aliases := []alias{
		{s.Name, s.entry, ""}, {s.ContainerName, s.entry, "container_name"}, {s.Hostname, s.entry, "hostname"},
	}
	for _, network := range slices.Sorted(maps.Keys(s.Networks)) {
		if s.Networks[network] == nil {
			continue
		}
		for _, name := range s.Networks[network].Aliases {
			aliases = append(aliases, alias{name, s.entry, "networks." + network + ".aliases"})
		}
	}
	for _, other := range t.services {
		for _, link := range other.Links {
			if target, name, _ := strings.Cut(link, ":"); target == s.Name {
				aliases = append(aliases, alias{name, other.entry, "links"})
			}
		}
	}
	return slices.DeleteFunc(aliases, func(a alias) bool { return a.name == "" })
}

// addNames makes a headless Service of each name. It resolves to the pods themselves, so every port works.
func (t *translation) addNames() {
	made := map[string]*corev1.Service{}
	for _, s := range t.services {
		ports := t.innerPorts(s)
		for _, a := range t.aliasesOf(s) {
			name := safeName(a.name)
			switch other := t.service(a.name); {
			case a.path == "links" && other != nil && other != s:
				t.fail(a.from, a.path, "%s is another service's name, and names are the same for the whole project", a.name)
			case a.path == "hostname" && (!isResolvable(a.name) || other != nil):
				continue
			case isResolvable(a.name):
			case a.path == "" || a.path == "container_name":
				t.note("%s is not a single DNS label, so the other services must call it %s", a.name, name)
			default:
				t.fail(a.from, a.path, "an alias must be a single DNS label, with no dots: change or remove it")
			}
			if made[name] == nil {
				// Under Docker a name does not depend on health, and some clusters need it to become healthy.
				made[name] = &corev1.Service{ObjectMeta: t.meta(name), Spec: corev1.ServiceSpec{
					ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true,
					Selector: map[string]string{nameLabel + name: t.id},
				}}
				t.add(a.from.at(a.path), made[name])
			}
			for _, port := range ports {
				made[name].Spec.Ports = withPort(made[name].Spec.Ports, port)
			}
			if len(s.pod.members) > 1 {
				// The members start before the cluster's DNS knows the pod's address.
				s.pod.addHostAlias("127.0.0.1", name)
			}
			s.pod.labels[nameLabel+name] = t.id
		}
	}
	for _, p := range t.pods {
		t.refuseSharedPorts(p)
	}
}

func (t *translation) refuseSharedPorts(p *pod) {
	listeners := map[string]*service{}
	for _, s := range p.members {
		for _, port := range s.Ports {
			name := servicePort(int32(port.Target), port).Name
			if other := listeners[name]; other != nil && other != s {
				t.failAt(placeOf(port.Extensions), s.entry, "ports",
					"it shares a pod with %s, which listens on port %d too: change one, or choose another strategy",
					other.Name, port.Target)
			}
			listeners[name] = s
		}
	}
}
