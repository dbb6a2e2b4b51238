package options

func flowOptions(t *target) table {
	return table{
		{
			name: "flows", scope: serverOnly, clusterWide: true,
			usage: "Track the connections of pods, for `knarr flows`",
			value: toggle(&t.Control.Features.Flows.Enabled),
		},
	}
}
