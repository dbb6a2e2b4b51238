package cri

import "testing"

func TestCgroupDriver(t *testing.T) {
	for settings, want := range map[string]string{
		`{"containerd":{"defaultRuntimeName":"runc","runtimes":{"runc":{"options":{"SystemdCgroup":true}}}}}`:                         "systemd",
		`{"containerd":{"defaultRuntimeName":"runc","runtimes":{"runc":{"options":null},"crun":{"options":{"SystemdCgroup":true}}}}}`: "cgroupfs",
		`{"sandboxImage":"pause"}`: "",
		"":                         "",
	} {
		if got := cgroupDriver(settings); got != want {
			t.Errorf("%s: %q, want %q", settings, got, want)
		}
	}
}
