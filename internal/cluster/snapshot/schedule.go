package snapshot

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/robfig/cron/v3"

	"knarr/internal/cluster/vault"
	"knarr/internal/retry"
)

const (
	// startDelay keeps a snapshot that was missed from slowing down a start.
	startDelay = time.Minute
	retryDelay = 5 * time.Minute
)

// Newest returns the last scheduled snapshot on disk, which is zero if there is
// none, and when the one after it is due.
func (k Keeper) Newest(ctx context.Context) (newest Listed, due time.Time, err error) {
	schedule, err := cron.ParseStandard(k.Control.Snapshots.Cron)
	if err != nil {
		return newest, due, err
	}
	last := time.Now()
	if founded, err := os.Stat(filepath.Join(k.Control.ServerDir(), "initialized")); err == nil && founded.ModTime().Before(last) {
		last = founded.ModTime()
	}
	// With a directory that cannot be read, saving will say so.
	listed, _ := k.directory().list(ctx)
	for _, own := range k.own(listed, k.Control.Snapshots.Name) {
		if own.Created.After(newest.Created) && time.Until(own.Created) < 0 {
			newest, last = own, own.Created.Local()
		}
	}
	return newest, schedule.Next(last), nil
}

// Schedule takes snapshots until ctx ends, and makes up for one that a host missed while off.
func (k Keeper) Schedule(ctx context.Context, v vault.Vault) error {
	_, due, err := k.Newest(ctx)
	if time.Until(due) < 0 {
		due = time.Now().Add(startDelay)
	}
	for err == nil && retry.Pause(ctx, time.Until(due)) {
		name := k.Control.Snapshots.Name
		archive, failure := k.Save(ctx, v, name)
		if failure != nil {
			k.Log.Error("the scheduled snapshot failed, and is tried again in five minutes: " + failure.Error())
			due = time.Now().Add(retryDelay)
			continue
		}
		k.Log.Info("saved the snapshot " + archive.Path)
		_, uploadErr := k.Upload(ctx, archive)
		if _, pruneErr := k.Prune(ctx, name); uploadErr != nil || pruneErr != nil {
			k.Log.Error("cannot upload or prune snapshots: " + errors.Join(uploadErr, pruneErr).Error())
		}
		_, due, err = k.Newest(ctx)
	}
	return err
}
