package options

func apiOptions(t *target) table {
	return table{
		{
			name: "https-listen-port", scope: serverOnly,
			usage: "Port for the API and for joining",
			value: one(port(), &t.Control.HTTPSPort),
		},
		{
			name: "advertise-address", scope: serverOnly, defaultText: "the node's address",
			usage: "Address behind the kubernetes Service",
			value: one(routableAddress(), &t.Control.AdvertiseIP),
		},
		{
			// As in k3s, 0 asks for the default.
			name: "advertise-port", scope: serverOnly, defaultText: "the listen port",
			usage: "Port behind the kubernetes Service",
			value: one(integer("PORT", 0, maxPort), &t.Control.AdvertisePort),
		},
		{
			name: "tls-san", scope: serverOnly,
			usage: "Extra name or IP address for the API's certificate",
			value: list(subjectAltName(), &t.Control.SANs),
		},
	}
}
