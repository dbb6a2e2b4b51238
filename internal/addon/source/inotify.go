package source

import (
	"bytes"
	"context"
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"
)

const watchedEvents = unix.IN_CLOSE_WRITE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_DELETE |
	unix.IN_MOVE | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK

// inotify is used directly because fsnotify does not report a close.
type inotify struct {
	fd   int
	file *os.File
}

type event struct {
	watch int
	mask  uint32
	// name is empty if the event is about the watched directory itself.
	name string
}

func openInotify() (*inotify, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	return &inotify{fd: fd, file: os.NewFile(uintptr(fd), "inotify")}, nil
}

// add returns the same number for as long as dir is the same directory.
func (n *inotify) add(dir string) (int, error) {
	return unix.InotifyAddWatch(n.fd, dir, watchedEvents)
}

func (n *inotify) remove(watch int) {
	// The watch of a deleted directory is gone already.
	_, _ = unix.InotifyRmWatch(n.fd, uint32(watch))
}

// forward sends events until the file is closed or ctx ends.
func (n *inotify) forward(ctx context.Context, to chan<- []event) {
	buffer := make([]byte, 64<<10)
	for {
		size, err := n.file.Read(buffer)
		if err != nil {
			return
		}
		select {
		case to <- decodeEvents(buffer[:size]):
		case <-ctx.Done():
			return
		}
	}
}

func decodeEvents(raw []byte) []event {
	var events []event
	for len(raw) >= unix.SizeofInotifyEvent {
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(raw[12:])
		events = append(events, event{
			watch: int(int32(binary.NativeEndian.Uint32(raw))),
			mask:  binary.NativeEndian.Uint32(raw[4:]),
			name:  string(bytes.TrimRight(raw[unix.SizeofInotifyEvent:end], "\x00")),
		})
		raw = raw[end:]
	}
	return events
}
