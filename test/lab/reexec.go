package lab

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// Roles look like flags so that a test binary that never calls Init refuses
// them, rather than running its tests again without end.
const (
	roleBoot    = "-lab-boot"
	roleJanitor = "-lab-janitor"
)

// Init must come first in TestMain or main. The lab runs the program again for
// its helper processes, and in those Init does not return.
func Init() {
	var err error
	switch {
	case len(os.Args) == 3 && os.Args[1] == roleBoot:
		err = boot(os.Args[2])
	case len(os.Args) == 3 && os.Args[1] == roleJanitor:
		err = janitor(os.Args[2])
	default:
		if err = enterDelegatedScope(); err == nil {
			return
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// helper prepares this program in another role. The returned pipe is its
// lifeline: the kernel closes it however this process ends.
func helper(role, arg string) (*exec.Cmd, io.WriteCloser, error) {
	cmd := exec.Command("/proc/self/exe", role, arg)
	cmd.Env = []string{}
	cmd.Dir = "/"
	// Out of reach of Ctrl-C, which must not interrupt the clean-up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := cmd.StdinPipe()
	return cmd, lifeline, err
}
