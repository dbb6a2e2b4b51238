package flannel

import (
	"errors"
	"os"
	"testing"
)

func TestTheHostsStrongSwanConfStays(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(writeCharonConf("own"), writeCharonConf("own"),
		os.WriteFile("hosts", []byte("include *.conf"), 0o600)); err != nil {
		t.Fatal(err)
	}
	err := writeCharonConf("hosts")
	if text, _ := os.ReadFile("hosts"); err == nil || string(text) != "include *.conf" {
		t.Errorf("it holds %q, and the error is %v", text, err)
	}
}
