package service

import (
	"os/exec"
	"regexp"
	"testing"
)

func TestOpenRCRaisesTheLimitOnOpenFiles(t *testing.T) {
	// This ulimit stands for Alpine's, where only a privileged process may go above 4096.
	const ulimit = `hard=4096; ulimit() { if [ "$1" = -H ]; then echo $hard; else $0 && hard=$2; fi; }; `
	setting := regexp.MustCompile(`(?m)^rc_ulimit=.*`).FindString(openRC{}.Files()[0].Content)
	for privileged, want := range map[string]string{"true": "-n 1048576", "false": "-n 4096"} {
		got, err := exec.Command("sh", "-c", ulimit+setting+`; printf %s "$rc_ulimit"`, privileged).CombinedOutput()
		if string(got) != want {
			t.Errorf("privileged is %s: got %q, %v, want %q", privileged, got, err, want)
		}
	}
}
