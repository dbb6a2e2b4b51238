package host

import (
	"os"
	"testing"
)

func TestModprobeGetsOnlyFlagsThatBusyBoxHas(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	if err := os.WriteFile(dir+"/modprobe", []byte("#!/bin/sh\necho \"$@\" >\"$0.called\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	LoadModules("not_loaded")
	if called, err := os.ReadFile(dir + "/modprobe.called"); string(called) != "-q not_loaded\n" {
		t.Errorf("got %q, %v", called, err)
	}
}
