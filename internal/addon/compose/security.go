package compose

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// security starts from Docker's defaults, which include a seccomp profile where Kubernetes' do not.
func (t *translation) security(s *service) *corev1.SecurityContext {
	c := &corev1.SecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}}
	if s.Privileged {
		c.Privileged, c.SeccompProfile = new(true), nil
	}
	if s.ReadOnly {
		c.ReadOnlyRootFilesystem = new(true)
	}
	if len(s.CapAdd)+len(s.CapDrop) > 0 {
		c.Capabilities = &corev1.Capabilities{Add: capabilities(s.CapAdd), Drop: capabilities(s.CapDrop)}
	}
	id := func(name string) *int64 {
		number, valid := numericID(name)
		if !valid {
			t.fail(s.entry, "user", `Kubernetes cannot look up a name in the image: write numbers, such as "1000:1000"`)
		}
		return &number
	}
	user, group, hasGroup := strings.Cut(s.User, ":")
	if s.User != "" {
		c.RunAsUser = id(user)
	}
	if hasGroup {
		c.RunAsGroup = id(group)
	}
	for _, option := range s.SecurityOpt {
		name, value, _ := strings.Cut(strings.Replace(option, "=", ":", 1), ":")
		switch {
		case name == "no-new-privileges" && value == "false":
		case name == "no-new-privileges" && (value == "" || value == "true") && !s.Privileged:
			c.AllowPrivilegeEscalation = new(false)
		case name == "seccomp" && value == "unconfined":
			c.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeUnconfined}
		case name == "apparmor" && value == "unconfined":
			c.AppArmorProfile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}
		case name == "label" && value == "disable":
			c.SELinuxOptions = &corev1.SELinuxOptions{Type: "spc_t"}
		default:
			t.fail(s.entry, "security_opt", "only seccomp:unconfined, apparmor:unconfined, label:disable and, without "+
				"privileged, no-new-privileges carry over")
		}
	}
	return c
}

func capabilities(names []string) (list []corev1.Capability) {
	for _, name := range names {
		list = append(list, corev1.Capability(strings.TrimPrefix(strings.ToUpper(name), "CAP_")))
	}
	return list
}
