package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host/datadir"
	"knarr/internal/release"
	"knarr/internal/store/datastore"
	"knarr/internal/store/sqlitestore"
	"knarr/internal/store/vault"
)

// previous describes what the last upgrade saved. It is written last.
type previous struct {
	Version string    `json:"version"`
	Saved   time.Time `json:"saved"`
	// Formats has the format of each part of the data directory.
	Formats     map[string]int `json:"formats"`
	HasDatabase bool           `json:"hasDatabase"`
	// Snapshot is the copy of a datastore that other servers may share.
	Snapshot string `json:"snapshot,omitempty"`
	// CAStep is how far the CAs had been rotated.
	CAStep vault.Step `json:"caStep,omitempty"`
	// Next is the version that replaced it, and Unproven says that it has not been healthy yet.
	Next     string `json:"next"`
	Unproven bool   `json:"unproven"`
}

const recordName = "previous.json"

func (s Installation) readPrevious() (saved previous, found bool) { return readRecord(s.previousDir()) }

func readRecord(dir string) (saved previous, found bool) {
	return atomicfile.ReadJSON[previous](filepath.Join(dir, recordName))
}

func (s Installation) writePrevious(saved previous) error {
	return atomicfile.WriteJSON(s.previousFile(), saved)
}

// markProven lets the next upgrade replace what is saved.
func (s Installation) markProven() error {
	saved, _ := s.readPrevious()
	saved.Unproven = false
	return s.writePrevious(saved)
}

func (s Installation) previousDir() string {
	return filepath.Join(s.Config.Node.DataDir, "data", "previous")
}

func (s Installation) previousFile() string   { return filepath.Join(s.previousDir(), recordName) }
func (s Installation) previousBinary() string { return filepath.Join(s.previousDir(), "knarr") }
func (s Installation) database() string {
	return datastore.SQLiteFile(&s.Config.Control)
}

func (s Installation) databaseCopy() string {
	return filepath.Join(s.Config.Control.Datastore.Dir, "before-upgrade.db")
}

func (s Installation) saveBinary() error {
	if err := s.setAside(); err != nil {
		return err
	}
	if err := atomicfile.Remove(s.previousFile()); err != nil {
		return err
	}
	return CopyBinary(s.CurrentBinary(), s.previousBinary())
}

func (s Installation) saveData() (previous, error) {
	saved := previous{Version: s.Current(), Saved: time.Now().UTC(), Formats: datadir.Formats(s.Config.Node.DataDir)}
	saved.CAStep = vault.SavedKeyring(&s.Config.Control).Step
	if _, err := os.Stat(s.database()); err == nil {
		if err := sqlitestore.Copy(s.database(), s.databaseCopy()); err != nil {
			return saved, fmt.Errorf("cannot save a copy of the datastore (%w): check the free space", err)
		}
		saved.HasDatabase = true
	}
	return saved, nil
}

// Rollback returns to the binary from before the last upgrade.
func (s Installation) Rollback(ctx context.Context) error {
	if err := s.resolveInterrupted(); err != nil {
		return err
	}
	saved, found := s.readPrevious()
	switch current := s.Current(); {
	case !found:
		return fmt.Errorf("%s holds no earlier version to go back to", s.previousDir())
	case current != saved.Next && current != saved.Version:
		return fmt.Errorf("what is saved is from before %s, but %s has been put in place since, without knarr upgrade",
			saved.Next, current)
	case !s.RestoreData && s.State.Ready() && release.Same(s.previousBinary(), s.CurrentBinary()):
		return fmt.Errorf("%s, from before the last upgrade, runs already; to rewind the data too, add --restore-data",
			current)
	}
	if err := s.checkConfigLoads(ctx, s.previousBinary(), saved.Version); err != nil {
		return err
	}
	s.system().ignoreSignals()
	return s.goBack(ctx, s.RestoreData)
}

// goBack rewinds the data if told to, or if it must and may.
func (s Installation) goBack(ctx context.Context, rewind bool) error {
	saved, _ := s.readPrevious()
	for part, format := range datadir.Formats(s.Config.Node.DataDir) {
		if format <= max(saved.Formats[part], 1) {
			continue
		}
		rewind = true
		if !s.RestoreData {
			return fmt.Errorf("%s/ has format %d by now, which %s cannot read. "+
				"To rewind the data to %s, run: %s upgrade --rollback --restore-data",
				part, format, saved.Version, saved.Saved.Format(time.RFC3339), s.previousBinary())
		}
	}
	if rewind && s.sharesDatastore() {
		return fmt.Errorf("the datastore is %s, which other servers may share, so it is not rewound "+
			"and nothing was changed. To do that, stop every server and run: knarr snapshot restore %s",
			datastore.KindOf(&s.Config.Control), cmp.Or(saved.Snapshot, "SNAPSHOT"))
	}
	if rewind && vault.SavedKeyring(&s.Config.Control).Step > saved.CAStep {
		return errors.New("the CAs have been rotated since the upgrade, and its data would bring the old ones back, " +
			"so nothing was changed. To rewind the data and keep the new CAs, run: knarr snapshot restore SNAPSHOT")
	}
	err := s.system().Stop(ctx)
	if err == nil && rewind {
		err = s.rewind(saved)
	}
	if err == nil {
		err = s.system().removeRulesUnknownTo(ctx, saved.Version, s.Out)
	}
	if err == nil {
		err = s.place(s.previousBinary(), saved.Version)
	}
	if err != nil {
		return errors.Join(err, s.system().Start(ctx))
	}
	fmt.Fprintf(s.Out, "Starting %s; pods keep running\n", saved.Version)
	// The time that the user gave was meant for the new version.
	s.Timeout = max(s.Timeout, DefaultTimeout)
	if err := s.Restart(ctx, 0); err != nil {
		return err
	}
	if err := s.markProven(); err != nil {
		return err
	}
	return s.reinstateEarlier()
}

func (s Installation) rewind(saved previous) error {
	if saved.HasDatabase {
		kept := filepath.Join(s.Config.Control.Datastore.Dir, "rolled-back-"+time.Now().UTC().Format("20060102T150405Z"))
		if err := sqlitestore.Restore(s.databaseCopy(), s.database(), kept); err != nil {
			return fmt.Errorf("cannot rewind the datastore: %w", err)
		}
		fmt.Fprintf(s.Out, "The datastore is as it was at %s. The newer one is in %s\n",
			saved.Saved.Format(time.RFC3339), kept)
	}
	for part, format := range saved.Formats {
		if err := datadir.SetFormat(s.Config.Node.DataDir, part, format); err != nil {
			return err
		}
	}
	return nil
}
