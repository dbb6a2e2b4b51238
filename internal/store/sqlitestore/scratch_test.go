package sqlitestore

import (
	"bytes"
	"fmt"
	"testing"

	"golang.org/x/sys/unix"
)

// usesScratch watches SQLite's directory for temporary files, where they have no names.
func usesScratch(t *testing.T, work func()) bool {
	t.Helper()
	scratch := t.TempDir()
	t.Setenv("SQLITE_TMPDIR", scratch)
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	must(t, err)
	defer unix.Close(events)
	_, err = unix.InotifyAddWatch(events, scratch, unix.IN_CREATE|unix.IN_OPEN|unix.IN_MODIFY)
	must(t, err)
	work()
	read, _ := unix.Read(events, make([]byte, 4096)) // it fails if there are none
	return read > 0
}

func TestValuesNeverReachTemporaryFiles(t *testing.T) {
	const secrets, prefix, end = 16, "/registry/secrets/", "/registry/secrets0"
	ctx, store := t.Context(), openNew(t)
	var revision int64
	spilled := usesScratch(t, func() {
		for i := range 2 * secrets {
			revision = store.put(t, fmt.Sprint(prefix, i%secrets), bytes.Repeat([]byte{byte(i)}, 300<<10))
		}
		_, listed, err := store.List(ctx, prefix, end, 0, 0, false)
		must(t, err)
		stream, streamed := store.ListStream(ctx, prefix, end, 0, 0, false), 0
		for range stream.KVc {
			streamed++
		}
		must(t, <-stream.Errorc)
		if len(listed) != secrets || streamed != secrets {
			t.Errorf("%d were listed and %d streamed", len(listed), streamed)
		}
		_, err = store.Compact(ctx, revision)
		must(t, err)
	})
	if spilled {
		t.Error("SQLite made a temporary file")
	}
	sorted := usesScratch(t, func() {
		_, _, err := store.disk.List(ctx, prefix, end, 0, 0, false)
		must(t, err)
	})
	if !sorted {
		t.Error("kine's list made no temporary file, so this test may be blind to them")
	}
}

func TestAStreamOutlastsCompaction(t *testing.T) {
	store := openNew(t)
	for i := range 10 {
		store.put(t, fmt.Sprint("/registry/pods/", i), []byte("old"))
	}
	stream := store.ListStream(t.Context(), "/registry/pods/", "/registry/pods0", 0, 0, false)
	_, err := store.Compact(t.Context(), store.put(t, "/registry/pods/9", []byte("new")))
	must(t, err)
	var values string
	for kv := range stream.KVc {
		values += string(kv.Value)
	}
	if must(t, <-stream.Errorc); values != string(bytes.Repeat([]byte("old"), 10)) {
		t.Errorf("the stream gave %q", values)
	}
}
