package helmjob

import (
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
)

func (j *job) install() error {
	chart, values, err := j.load()
	if err != nil {
		return err
	}
	install := action.NewInstall(j.helm)
	install.ReleaseName, install.Namespace = j.name, j.namespace
	install.Labels = map[string]string{hashLabel: j.hash}
	install.Replace, install.PostRenderer = true, j.pods
	install.CreateNamespace, install.TakeOwnership = j.createNamespace, j.takeOwnership
	install.ServerSideApply = j.serverSide != "false"
	install.ForceConflicts = j.forceConflicts && install.ServerSideApply
	install.WaitStrategy, install.Timeout = kube.HookOnlyStrategy, j.timeout
	if _, err := install.Run(chart, values); err != nil {
		return fmt.Errorf("install failed: %w", err)
	}
	j.log.Info("installed", "chart", chart.Name(), "version", chart.Metadata.Version)
	return nil
}

func (j *job) upgrade(history []*release.Release) error {
	if err := j.mapRemovedAPIs(history); err != nil {
		return err
	}
	last := history[len(history)-1]
	// Under reinstall the upgrade has to fail, for that is what sets it off.
	if j.failurePolicy != policyReinstall {
		if err := j.preflight(last); err != nil {
			return fmt.Errorf("upgrade refused, nothing was changed: %w", err)
		}
	}
	upgraded, err := j.runUpgrade(last, action.DryRunNone)
	if err != nil {
		return fmt.Errorf("upgrade failed: %w", err)
	}
	j.log.Info("upgraded", "chart", upgraded.Chart.Name(), "version", upgraded.Chart.Metadata.Version,
		"revision", upgraded.Version)
	return nil
}

func (j *job) runUpgrade(last *release.Release, dryRun action.DryRunStrategy) (*release.Release, error) {
	chart, values, err := j.load()
	if err != nil {
		return nil, err
	}
	upgrade := action.NewUpgrade(j.helm)
	upgrade.Namespace, upgrade.DryRunStrategy = j.namespace, dryRun
	upgrade.Labels = map[string]string{hashLabel: j.hash}
	// Otherwise removing the last value would bring back the previous ones.
	upgrade.ResetValues = true
	upgrade.MaxHistory, upgrade.TakeOwnership = maxHistory, j.takeOwnership
	upgrade.ServerSideApply, upgrade.PostRenderer = j.serverSide, j.pods
	serverSide := j.serverSide == "true" || j.serverSide == "auto" && appliedServerSide(last)
	upgrade.ForceConflicts = j.forceConflicts && serverSide
	upgrade.WaitStrategy, upgrade.Timeout = kube.HookOnlyStrategy, j.timeout
	result, err := upgrade.Run(j.name, chart, values)
	if err != nil {
		return nil, err
	}
	upgraded, ok := result.(*release.Release)
	if !ok {
		return nil, fmt.Errorf("the release has an unknown format, %T", result)
	}
	return upgraded, nil
}

func appliedServerSide(revision *release.Release) bool {
	return revision.ApplyMethod == string(release.ApplyMethodServerSideApply)
}

func (j *job) remove() error {
	history, err := j.history()
	if err != nil {
		return err
	}
	if len(history) == 0 {
		j.log.Info("nothing to uninstall")
		return nil
	}
	if err := j.mapRemovedAPIs(history); err != nil {
		return err
	}
	last := history[len(history)-1]
	// Helm uninstalls only the last revision, which after a failure is not all that there is.
	if last.Info.Status != common.StatusDeployed {
		failed, inUse := splitAttempts(history)
		if err := j.deleteDropped(slices.Concat(failed, inUse), []*release.Release{last}); err != nil {
			return err
		}
	}
	uninstall := action.NewUninstall(j.helm)
	// Anyone in the namespace may have stored a release of this name before the HelmChart came.
	if !madeByHelmChart(last) {
		j.log.Info("running no hooks of a revision that no HelmChart made", "revision", last.Version)
		uninstall.DisableHooks = true
	}
	uninstall.DeletionPropagation = "background"
	uninstall.WaitStrategy, uninstall.Timeout = kube.HookOnlyStrategy, j.timeout
	if _, err := uninstall.Run(j.name); err != nil {
		return fmt.Errorf("uninstall failed: %w", err)
	}
	// Helm's own wait takes an object whose state it has not read yet to be gone.
	if err := j.client.awaitDeletions(j.client.deleted); err != nil {
		return fmt.Errorf("uninstalled, but %w", err)
	}
	j.log.Info("uninstalled")
	return nil
}
