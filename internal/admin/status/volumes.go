package status

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"knarr/internal/admin/installed"
	"knarr/internal/base/args"
	"knarr/internal/base/shell"
	"knarr/internal/store/snapshot"
	"knarr/internal/store/volumebackup"
)

// maxNamed limits the claims that one line names.
const maxNamed = 5

func (s *survey) volumes(ctx context.Context, api installed.API) {
	control := &s.InUse().Control
	plan, _ := snapshot.ReadVolumePlan(control)
	s.restoringVolumes(plan)
	present, err := volumebackup.Survey(ctx, api)
	switch {
	case err != nil:
		s.Fail("volumes", err.Error(), s.logStep())
	case control.Snapshots.Volumes:
		newest, _ := snapshot.Keeper{Control: control}.Coverage()
		s.savedVolumes(present, newest)
	case len(present) > 0:
		s.Pass("volumes", "not in this server's snapshots, which lack --snapshot-volumes: "+claimsOf(present))
	}
}

func claimsOf(volumes []volumebackup.Volume) string {
	var claims []string
	for _, v := range volumes {
		claims = append(claims, v.Claim)
	}
	return strings.Join(args.Abridged(claims, maxNamed), ", ")
}

// byReason calls report once for the volumes that share each reason.
func byReason(
	volumes []volumebackup.Volume, reasonOf func(volumebackup.Volume) string, report func(claims, reason string),
) {
	groups := map[string][]volumebackup.Volume{}
	for _, v := range volumes {
		groups[reasonOf(v)] = append(groups[reasonOf(v)], v)
	}
	for _, reason := range slices.Sorted(maps.Keys(groups)) {
		report(claimsOf(groups[reason]), reason)
	}
}

func (l *Findings) restoringVolumes(plan snapshot.VolumePlan) {
	byReason(plan.Set.Volumes, func(v volumebackup.Volume) string { return plan.Waiting[v.Name] },
		func(claims, reason string) {
			if reason == "" {
				l.Warn("volumes", "being restored: "+claims, "wait: a pod starts once its volume is whole")
				return
			}
			l.Fail("volumes", fmt.Sprintf("not restored yet: %s: %.400s", claims, reason),
				"knarr keeps trying; for a node that is gone, delete its Node and run\n"+
					"knarr snapshot restore "+shell.Quote(plan.File)+" --claim NAMESPACE/NAME --node NODE")
		})
}

// savedVolumes goes by the volumes that exist now, so a claim that has opted out since is no failure.
func (l *Findings) savedVolumes(present []volumebackup.Volume, newest snapshot.Coverage) {
	var saved, failed, others []volumebackup.Volume
	for _, v := range present {
		switch last, _ := newest.Set.Named(v.Name); {
		case v.LeftOut != "":
			others = append(others, v)
		case last.IsSaved():
			saved = append(saved, v)
		case last.Failure != "":
			failed = append(failed, last)
		default:
			v.LeftOut = "the next snapshot is its first"
			others = append(others, v)
		}
	}
	if newest.Set.Failure != "" {
		l.Fail("volumes", fmt.Sprintf("%s: %.300s", newest.Snapshot, newest.Set.Failure), "knarr snapshot save")
	}
	if len(saved) > 0 {
		l.Pass("volumes", fmt.Sprintf("in %s, %s old: %s",
			newest.Snapshot, time.Since(newest.Created).Round(time.Minute), claimsOf(saved)))
	}
	byReason(failed, volumebackup.Volume.Coverage, func(claims, reason string) {
		l.Fail("volumes", fmt.Sprintf("%s: %.400s", claims, reason), "correct that, and run knarr snapshot save")
	})
	byReason(others, volumebackup.Volume.Coverage, func(claims, reason string) { l.Pass("volumes", claims+": "+reason) })
}
