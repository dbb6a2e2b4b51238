package install

import (
	"io"
	"os"
	"testing"
)

func TestAnOldNFTBringsIPTables(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	// This package manager installs an old nft.
	for name, script := range map[string]string{
		"dnf": `echo "$4" >>"$0.asked"; /bin/ln -sf old-nft "$PATH/nft"`, "old-nft": "echo nftables v0.9.3",
	} {
		if err := os.WriteFile(dir+"/"+name, []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	err := installPackages(t.Context(), io.Discard, false)
	if asked, _ := os.ReadFile(dir + "/dnf.asked"); err != nil || string(asked) != "nftables\niptables\n" {
		t.Errorf("got %q, %v", asked, err)
	}
}
