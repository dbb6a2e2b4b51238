package status

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/store/snapshot"
	"knarr/pkg/daemons/config"
)

func TestUploadsThatLagDoNotPass(t *testing.T) {
	last := snapshot.Uploads{Last: "s3://b/one", LastTaken: time.Now().Add(-13 * time.Hour)}
	refused := last
	refused.Failure, refused.Pending = "Access Denied", 1
	for level, c := range map[Level]struct {
		uploads snapshot.Uploads
		newest  time.Time
	}{
		OK:      {last, last.LastTaken},
		Warning: {last, time.Now().Add(-time.Hour)},
		Failure: {refused, time.Now()},
	} {
		var s survey
		s.uploads(c.uploads, snapshot.Listed{Created: c.newest})
		if got := s.Findings[0]; got.Level != level || !strings.Contains(got.Detail, "13h0m0s old") {
			t.Errorf("want %s, got %+v", level, got)
		}
	}
}

func TestAFirstSnapshotThatNeverCameDoesNotPass(t *testing.T) {
	control := &config.Control{DataDir: t.TempDir()}
	control.SetDefaults()
	marker, founded := filepath.Join(control.ServerDir(), "initialized"), time.Now().Add(-48*time.Hour)
	if err := errors.Join(atomicfile.Write(marker, nil, 0o600), os.Chtimes(marker, founded, founded)); err != nil {
		t.Fatal(err)
	}
	var s survey
	s.schedule(t.Context(), snapshot.Keeper{Control: control, Node: "s"})
	if s.Findings[0].Level == OK {
		t.Errorf("got %+v", s.Findings[0])
	}
}
