package host

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAKernelWithoutFibUsesIPTables(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	install := func(name, script string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	install("nft", `case $* in *fib*) exit 1;; esac; echo nftables v1.0.6`)
	if _, err := ChoosePacketFilter(); err == nil || !strings.Contains(err.Error(), "nft_fib_inet") {
		t.Errorf("without iptables: %v", err)
	}
	install("iptables-restore", "")
	if filter, err := ChoosePacketFilter(); filter != IPTables {
		t.Errorf("got %q, %v", filter, err)
	}
}
