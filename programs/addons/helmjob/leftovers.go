package helmjob

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
)

// deleteLeftovers deletes what only failed attempts have rendered. Helm compares
// a new revision with the deployed one alone, and so would lose track of it.
func (j *job) deleteLeftovers(ctx context.Context) error {
	history, err := j.history()
	if err != nil {
		return err
	}
	dropped, err := j.dropped(splitAttempts(history))
	if err != nil || len(dropped) == 0 {
		return err
	}
	// The pods of a failed attempt may have written data, which only a revision that succeeds may drop.
	if history[len(history)-1].Info.Status != common.StatusDeployed {
		withData, err := j.holdingData(ctx, dropped)
		if err != nil {
			return err
		}
		dropped = dropped.Difference(withData)
	}
	return j.deleteObjects(dropped)
}

// splitAttempts returns the failed revisions just before the last one, and the revisions in use.
func splitAttempts(history []*release.Release) (failed, inUse []*release.Release) {
	for i, revision := range history {
		switch {
		case i == len(history)-1:
			inUse = append(inUse, revision)
		case revision.Info.Status == common.StatusFailed:
			failed = append(failed, revision)
		case revision.Info.Status == common.StatusDeployed:
			failed, inUse = nil, append(inUse, revision)
		default:
			failed = nil
		}
	}
	return failed, inUse
}

func isSuperseded(revision *release.Release) bool {
	return revision.Info.Status == common.StatusSuperseded
}

// dropped returns the objects of the earlier revisions that none of the kept ones has.
func (j *job) dropped(earlier, kept []*release.Release) (kube.ResourceList, error) {
	if len(earlier) == 0 {
		return nil, nil
	}
	had, err := j.objectsOf(earlier)
	if err != nil {
		return nil, err
	}
	has, err := j.objectsOf(kept)
	return had.Difference(has), err
}

func (j *job) deleteDropped(earlier, kept []*release.Release) error {
	dropped, err := j.dropped(earlier, kept)
	if err != nil || len(dropped) == 0 {
		return err
	}
	return j.deleteObjects(dropped)
}

func (j *job) deleteObjects(objects kube.ResourceList) error {
	// Unlike Delete, an update spares foreign objects and honours helm.sh/resource-policy.
	result, err := j.client.Update(objects, nil)
	if err != nil {
		return fmt.Errorf("delete the objects of earlier revisions: %w", err)
	}
	for _, object := range result.Deleted {
		j.log.Info("deleted an object of an earlier revision", "object", describe(object))
	}
	j.client.deleted = slices.Concat(j.client.deleted, result.Deleted)
	return nil
}

// objectsOf lists each object of the revisions once.
func (j *job) objectsOf(revisions []*release.Release) (kube.ResourceList, error) {
	apis, err := j.servedAPIs()
	if err != nil {
		return nil, err
	}
	var all kube.ResourceList
	for _, revision := range revisions {
		manifest, _, err := apis.mapManifest(revision.Manifest)
		if err != nil {
			return nil, fmt.Errorf("revision %d: %w", revision.Version, err)
		}
		objects, err := j.client.Build(strings.NewReader(manifest), false)
		if err != nil {
			return nil, fmt.Errorf("revision %d: %w", revision.Version, err)
		}
		all = append(all, objects.Difference(all)...)
	}
	return all, nil
}
