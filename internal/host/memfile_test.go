package host

import (
	"os"
	"strings"
	"testing"
)

func TestAMemoryFileIsReadOnly(t *testing.T) {
	file, err := MemoryFile("test", strings.NewReader("content"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.WriteString("more"); err == nil {
		t.Error("it can be written to")
	}
	if got, err := os.ReadFile(FDPath(file)); string(got) != "content" {
		t.Errorf("got %q, %v", got, err)
	}
}
