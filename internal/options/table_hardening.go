package options

import "knarr/pkg/daemons/config"

func hardeningOptions(t *target) table {
	agent := &t.Node.AgentConfig
	return table{
		{
			name:  rootlessOption,
			usage: "Run as an ordinary user, with data and kubeconfig in that user's home",
			value: toggle(&agent.Rootless),
		},
		{
			name: "profile", clusterWide: true,
			usage: "Harden after the CIS benchmark; give it to each agent too",
			value: one(enum([]string{config.ProfileCIS}), &t.Control.Profile, &agent.Profile),
		},
		{
			name:  "protect-kernel-defaults",
			usage: "Refuse to start if sysctls differ from those that the kubelet would set",
			value: toggle(&agent.ProtectKernelDefaults),
		},
		{
			name: "audit-policy-file", scope: serverOnly,
			usage: "Write an audit log by this policy, in place of the profile's",
			value: one(path("FILE"), &t.Control.AuditPolicyFile),
		},
		{
			name: "pod-security-admission-config-file", scope: serverOnly,
			usage: "The apiserver's AdmissionConfiguration, in place of the profile's",
			value: one(path("FILE"), &t.Control.PodSecurityConfigFile),
		},
	}
}

// impliedByProfile names the options that the profile switches on.
func (l *loader) impliedByProfile() []string {
	if l.Node.AgentConfig.Profile != config.ProfileCIS {
		return nil
	}
	implied := []string{"protect-kernel-defaults"}
	if l.role == Server && l.Control.EncryptSecrets {
		implied = append(implied, "secrets-encryption")
	}
	return implied
}

// checkProfile refuses to switch off what the profile switches on, which would have no effect.
func (l *loader) checkProfile() {
	for _, name := range l.impliedByProfile() {
		for _, entry := range l.accepted[l.option(name)] {
			if on, err := boolean().parse(entry.text); err == nil && !on {
				l.fail(about(name, entry.at, "the profile cis turns this on: remove one of the two"))
			}
		}
	}
}
