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
