package cri

import "testing"

func TestCgroupDriver(t *testing.T) {
	const runtimes = `{"containerd":{"defaultRuntimeName":"runc","runtimes":`
	for settings, want := range map[string]string{
		runtimes + `{"runc":{"options":{"SystemdCgroup":true}}}}}`:                         "systemd",
		runtimes + `{"runc":{"options":null},"crun":{"options":{"SystemdCgroup":true}}}}}`: "cgroupfs",
		`{"sandboxImage":"pause"}`: "",
		"":                         "",
	} {
		if got := cgroupDriver(settings); got != want {
			t.Errorf("%s: %q, want %q", settings, got, want)
		}
	}
}
