package status

import (
	"context"
	"fmt"
	"time"

	"knarr/internal/store/snapshot"
)

// overdue allows for a large snapshot, and for a host that has just started.
const overdue = 10 * time.Minute

func (s *survey) snapshots(ctx context.Context) {
	if !s.State.Running {
		return
	}
	keeper := snapshot.Keeper{Control: &s.InUse().Control, Node: s.State.NodeName}
	var newest snapshot.Listed
	if !keeper.Control.Snapshots.Disable {
		newest = s.schedule(ctx, keeper)
	}
	if keeper.Control.Snapshots.S3.Enable {
		uploads, _ := keeper.Uploads()
		s.uploads(uploads, newest)
	}
}

func (s *survey) isOverdue(due time.Time) bool {
	return time.Since(due) > overdue && time.Since(s.State.Started) > overdue
}

func (s *survey) schedule(ctx context.Context, keeper snapshot.Keeper) snapshot.Listed {
	newest, due, err := keeper.Newest(ctx)
	have := "none yet"
	if newest.Name != "" {
		have = fmt.Sprintf("%s, %s old", newest.Name, time.Since(newest.Created).Round(time.Minute))
	}
	switch failures := keeper.Failures(); {
	case err != nil:
		s.Fail("snapshots", err.Error(), "correct --etcd-snapshot-schedule-cron")
	case failures.Save != "":
		s.Fail("snapshots", fmt.Sprintf("%s; the last try failed: %.300s", have, failures.Save),
			"correct that; knarr tries again every five minutes")
	case s.isOverdue(due):
		s.Warn("snapshots", have+"; one was due at "+due.Format(time.DateTime), s.logStep())
	case failures.Prune != "":
		s.Warn("snapshots", fmt.Sprintf("%s; pruning failed: %.300s", have, failures.Prune), s.logStep())
	case newest.Name == "":
		s.Pass("snapshots", have+"; the next is due at "+due.Format(time.DateTime))
	default:
		s.Pass("snapshots", have)
	}
	return newest
}

func (s *survey) uploads(uploads snapshot.Uploads, newest snapshot.Listed) {
	have := "none yet"
	if uploads.Last != "" {
		have = fmt.Sprintf("the last is %s, %s old", uploads.Last, uploads.Age().Round(time.Minute))
	}
	switch {
	case uploads.Failure != "":
		s.Fail("uploads", fmt.Sprintf("%s; %d waiting: %.300s", have, uploads.Pending, uploads.Failure),
			"check the bucket and the --etcd-s3 options; knarr keeps trying, and catches up")
	case newest.Created.After(uploads.LastTaken) && s.isOverdue(newest.Created):
		s.Warn("uploads", have+"; "+newest.Name+" is not in the bucket yet", s.logStep())
	case uploads.PruneFailure != "":
		s.Warn("uploads", fmt.Sprintf("%s; pruning failed: %.300s", have, uploads.PruneFailure),
			"let the key list, read and delete objects")
	default:
		s.Pass("uploads", have)
	}
}
