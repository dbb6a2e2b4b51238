package netpol

import (
	"encoding/json"
	"errors"
	"os"
	"testing"
)

func TestOnlyAnAuditLogIsRotated(t *testing.T) {
	t.Chdir(t.TempDir())
	line, err := json.Marshal(explain(nil, ingress, packet{}))
	err = errors.Join(err, os.WriteFile("own", line, 0o600), os.WriteFile("empty", nil, 0o600),
		os.WriteFile("zeros", make([]byte, 500), 0o600),
		os.WriteFile("syslog", []byte("Jan 1 boot\n"), 0o600),
		os.WriteFile("app", []byte(`{"time":"2026","level":"INFO"}`), 0o600),
		os.Symlink("own", "link"), os.Symlink("nowhere", "dangling"), os.Mkdir("directory", 0o700))
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"absent": "absent", "own": "own", "empty": "empty", "zeros": "zeros", "link": "own",
		"syslog": "", "app": "", "dangling": "", "directory": "",
	} {
		if got, err := auditFile(path); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%s: got %q and %v, want %q", path, got, err, want)
		}
	}
}
