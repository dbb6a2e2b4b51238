package options

func kubeconfigOptions(t *target) table {
	return table{
		{
			name: "write-kubeconfig", aliases: []string{"o"}, env: "KUBECONFIG_OUTPUT", scope: serverOnly,
			usage: "Where to write the admin kubeconfig",
			value: one(path("FILE"), &t.Control.KubeConfigOutput),
		},
		{
			name: "write-kubeconfig-mode", env: "KUBECONFIG_MODE", scope: serverOnly,
			usage: "Octal mode of the admin kubeconfig",
			value: one(fileMode(), &t.Control.KubeConfigMode),
		},
		{
			name: "write-kubeconfig-group", env: "KUBECONFIG_GROUP", scope: serverOnly,
			usage: "Group that owns the admin kubeconfig, by name or number",
			value: one(matching("GROUP", `[^:,\x00-\x1f]+`, "a group's name or number"), &t.Control.KubeConfigGroup),
		},
	}
}
