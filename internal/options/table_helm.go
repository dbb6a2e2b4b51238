package options

func helmOptions(t *target) table {
	return table{
		{
			name: "disable-helm-controller", scope: serverOnly, clusterWide: true,
			usage: "Do not act on HelmChart objects",
			value: toggle(&t.Control.DisableHelmController),
		},
		{
			name: "helm-job-image", scope: serverOnly, clusterWide: true,
			usage: "Image for Helm jobs, in place of the built-in one",
			value: one(matching("IMAGE", `\S+`, "an image's name"), &t.Control.HelmJobImage),
		},
		{
			name: "helm-controller-arg", scope: serverOnly, clusterWide: true,
			usage: "Setting for Helm jobs: default-job-image, job-tolerations or job-resources",
			value: checkedArguments(&t.Control.ExtraHelmArgs, func(entries []string) (HelmJob, error) { return ParseHelmJob("", entries) }),
		},
	}
}
