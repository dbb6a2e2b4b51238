package resident

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"knarr/internal/memfile"
	"knarr/internal/runstate"
)

// handoverVariable holds the descriptor that the Handover is read from. Children do not get it.
const handoverVariable = "KNARR_HANDOVER"

// Handover is all that the small program takes over from the big one.
type Handover struct {
	Debug bool
	State runstate.State
	// Configured is the input from which the PlanChild makes each further plan.
	Configured json.RawMessage
	Plan       Plan
	// Kept are descriptors that stay open for good.
	Kept []uintptr
}

// Exec turns this process into the program at path, which keeps its id and its
// locks. It returns only on failure.
func (h Handover) Exec(path string, locks []*os.File) error {
	// An open file is the running version even after an upgrade has replaced it.
	binary, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer binary.Close()
	h.State.Binary = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), binary.Fd())
	for _, file := range append(locks, binary) {
		if _, err := unix.FcntlInt(file.Fd(), unix.F_SETFD, 0); err != nil {
			return err
		}
		h.Kept = append(h.Kept, file.Fd())
	}
	encoded, err := json.Marshal(h)
	if err != nil {
		return err
	}
	note, err := memfile.Data("handover", bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	defer note.Close()
	// Until it is handled again, it must not be fatal. No child has started yet, so none needs it.
	signal.Ignore(runstate.RotationSignal)
	err = syscall.Exec(path, []string{"knarr", h.State.Role}, append(os.Environ(), fmt.Sprint(handoverVariable, "=", note.Fd())))
	return fmt.Errorf("run %s: %w: the data directory must be on a file system that allows programs", path, err)
}

func takeOver() (h Handover, err error) {
	fd, err := strconv.Atoi(os.Getenv(handoverVariable))
	if err != nil {
		return h, errors.New("this program is internal: run `knarr server` or `knarr agent`")
	}
	note := os.NewFile(uintptr(fd), "handover")
	defer note.Close()
	encoded, err := os.ReadFile(memfile.Path(note))
	if err == nil {
		err = json.Unmarshal(encoded, &h)
	}
	for _, kept := range h.Kept {
		syscall.CloseOnExec(int(kept))
	}
	_ = os.WriteFile("/proc/self/comm", []byte("knarr"), 0) // for the process list
	return h, errors.Join(err, os.Unsetenv(handoverVariable))
}
