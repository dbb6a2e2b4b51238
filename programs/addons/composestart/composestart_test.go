package composestart

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"knarr/internal/protocol/composehelper"
)

func write(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestFill(t *testing.T) {
	image := write(t, map[string]string{"srv/a": "image", "srv/b/c": "image"})
	if err := os.Symlink("/srv", image+"/link"); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, path string
		volume     map[string]string
		want       string
	}{
		{"empty", "/srv", nil, "a=image b="},
		{"a new file system", "/link", map[string]string{"lost+found": ""}, "a=image b= lost+found="},
		{"in use", "/srv", map[string]string{"own": "data"}, "own=data"},
		{"interrupted", "/srv", map[string]string{"a": "data", staging + "/copy/half": ""}, "a=data b="},
		{"not in the image", "/absent", nil, ""},
	} {
		volume := write(t, c.volume)
		err := fill(volume, image, c.path)
		entries, _ := os.ReadDir(volume)
		var got []string
		for _, entry := range entries {
			content, _ := os.ReadFile(filepath.Join(volume, entry.Name()))
			got = append(got, entry.Name()+"="+string(content))
		}
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q (%v), want %q", c.name, got, err, c.want)
		}
		if info, _ := os.Stat(volume); c.name == "empty" && info.Mode().Perm() != 0o750 {
			t.Errorf("the volume has the mode %v", info.Mode())
		}
	}
}

func TestWait(t *testing.T) {
	const (
		running = `{"name": "db", "state": {"running": {}}}`
		ready   = `{"name": "db", "ready": true, "state": {"running": {}}}`
	)
	for _, c := range []struct {
		arguments, job, container string
		over                      bool
	}{
		{"deployment/db db started", "", running, true},
		{"deployment/db db started", "", `{"name": "db", "state": {"waiting": {}}}`, false},
		{"deployment/db db healthy", "", running, false},
		{"deployment/db db healthy", "", ready, true},
		{"deployment/db other healthy", "", ready, false},
		{"deployment/db db completed", "", `{"name": "db", "state": {"terminated": {"exitCode": 1}}}`, false},
		{"job/db db completed", "Suspended", ready, false},
		{"job/db db completed", "Complete", running, true},
		{"job/db db completed", "Failed", ready, false},
		{"job/db db completed optional", "Failed", running, true},
	} {
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer := `{"spec": {"template": {"metadata": {"labels": {"revision": "new"}}}}, ` +
				`"status": {"conditions": [{"type": "` + c.job + `", "status": "True"}]}}`
			if strings.HasSuffix(r.URL.Path, "/pods") && r.URL.Query().Get("labelSelector") == "revision=new" {
				answer = `{"items": [{"status": {"containerStatuses": [` + c.container + `]}}]}`
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(json.RawMessage(answer))
		}))
		wait, err := composehelper.ParseWait(strings.Fields("wait " + c.arguments))
		if err != nil {
			t.Fatal(err)
		}
		w := waiter{wait, kubernetes.NewForConfigOrDie(&rest.Config{Host: api.URL}), "shop"}
		if wait.Optional {
			err = w.run(t.Context(), io.Discard)
		} else {
			err = w.check(t.Context())
		}
		if (err == nil) != c.over {
			t.Errorf("%+v: got %v", c, err)
		}
		api.Close()
	}
}
