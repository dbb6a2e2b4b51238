package localpath

import (
	"testing"

	storagev1 "k8s.io/api/storage/v1"
)

func TestNodePath(t *testing.T) {
	const refused = "refused"
	for given, want := range map[string]string{
		"": "", "/mnt/ssd": "/mnt/ssd", " /mnt//my ssd/ ": "/mnt/my ssd",
		"mnt/ssd": refused, "~/ssd": refused, "/": refused, "/mnt/..": refused,
		"/mnt/pvc-11111111-2222-3333-4444-555555555555_default_db/inner": refused,
	} {
		got, err := rootOf(&storagev1.StorageClass{Parameters: map[string]string{"nodePath": given}})
		if err != nil {
			got = refused
		}
		if got != want {
			t.Errorf("%q: got %q (%v), want %q", given, got, err, want)
		}
	}
	if _, err := rootOf(&storagev1.StorageClass{Parameters: map[string]string{"nodepath": "/mnt"}}); err == nil {
		t.Error("an unknown parameter was accepted")
	}
}
