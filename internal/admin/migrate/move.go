package migrate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"knarr/internal/admin/installed"
	"knarr/internal/base/atomicfile"
	"knarr/internal/host"
	"knarr/internal/options"
)

// Move takes the host over, or finishes doing so.
func Move(ctx context.Context, request Request) error {
	m, err := begin(ctx, request)
	if err != nil {
		return err
	}
	switch m.Phase {
	case rollingBack:
		return errors.New("a rollback is under way: finish it with knarr migrate --rollback")
	case finishing:
		return errors.New("k3s is partly removed: finish that with knarr migrate --finish")
	case starting, running:
		if record, _ := installed.Read(); !record.HasService() {
			return errors.New("knarr has been uninstalled since the move: " +
				"knarr install brings it back, and knarr migrate --rollback gives the host to k3s")
		}
		if given := m.givenOverrides(); len(given) > 0 && !slices.Equal(given, m.Overrides) {
			return errors.New("the settings have moved already: change them in knarr's config.yaml, and give no flags")
		}
	default:
		if err := m.plan(ctx); err != nil {
			return err
		}
	}
	if m.DryRun && m.Phase != running {
		if m.hasSwitched() {
			m.say("The data has moved already, and knarr migrate would only start knarr.")
		}
		return nil
	}
	return m.move(ctx)
}

func (m *migration) move(ctx context.Context) error {
	handOver := "Ending k3s's pods"
	if m.imports() {
		handOver = "Copying the datastore, and ending k3s's pods"
	}
	steps := []step{
		{"Copying the settings and your files", m.prepareFiles},
		{"Installing knarr beside k3s", m.machine.installKnarr},
		{"Copying the images", m.prepareImages},
		{"Stopping k3s", m.retireK3s},
		{handOver, m.handOver},
		{"Starting knarr", m.start},
	}
	const whileK3sRuns = 3
	first := 0
	if m.hasSwitched() {
		first = len(steps) - 1
	} else if m.variables.SkipStart {
		steps = steps[:whileK3sRuns]
	}
	if m.Phase == starting && m.k3sRanSinceSwitch() {
		return errors.New("k3s has run since its data was copied, so the copy is out of date: " +
			"run knarr migrate --rollback, and then move again")
	}
	if m.Phase != running {
		if err := m.run(ctx, steps, first); err != nil {
			return m.explain(ctx, err)
		}
	}
	if m.Phase != running {
		m.say("\nThe move is prepared, and k3s is as it was. To make it, run knarr migrate without INSTALL_KNARR_SKIP_START.")
		return nil
	}
	m.say("\nknarr has taken over this host. Next:\n  sudo knarr status\n" +
		"  sudo knarr migrate --finish      # removes k3s, once you are sure\n" +
		"  sudo knarr migrate --rollback    # gives the host back to k3s")
	return nil
}

// k3sRanSinceSwitch also goes by files that k3s writes at each start, as it may have been stopped again.
func (m *migration) k3sRanSinceSwitch() bool {
	for _, pattern := range []string{"agent/*.kubeconfig", "server/cred/*.kubeconfig", "server/db/state.db*"} {
		paths, _ := filepath.Glob(m.DataDir.Join(pattern))
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.ModTime().After(m.Switched) {
				return true
			}
		}
	}
	programs := atomicfile.RealPath(m.DataDir.Join("data")) + "/"
	return slices.ContainsFunc(host.Processes(), func(p host.Process) bool {
		return strings.HasPrefix(p.Program, programs) && !p.InContainer()
	})
}

// explain starts k3s again where that is safe. Once one of several servers is knarr's, it is not.
func (m *migration) explain(ctx context.Context, failure error) error {
	const next = "Correct this and run knarr migrate again, or undo the move with knarr migrate --rollback"
	switch {
	case m.Phase == preparing:
		return fmt.Errorf("%w\nk3s is as it was. %s", failure, next)
	case m.Phase == stopping && (m.imports() || m.Role == options.Agent):
		if err := m.machine.startK3s(ctx); err != nil {
			return fmt.Errorf("%w\nk3s did not start again either: %w\n%s", failure, err, next)
		}
		return fmt.Errorf("%w\nk3s has been started again. %s", failure, next)
	}
	return fmt.Errorf("%w\n%s", failure, next)
}

func (m *migration) prepareFiles(context.Context) error {
	if m.Phase == "" {
		m.Phase = preparing
	}
	if err := m.save(); err != nil {
		return err
	}
	if err := m.claimDataDir(); err != nil {
		return err
	}
	return errors.Join(m.writeConfig(), m.copyFiles())
}

func (m *migration) prepareImages(context.Context) error {
	if err := m.copyImages(); err != nil {
		return err
	}
	m.ImagesCopied = true
	return m.save()
}

func (m *migration) retireK3s(ctx context.Context) error {
	if err := m.machine.awaitTurn(ctx); err != nil {
		return err
	}
	if err := m.disarmScripts(); err != nil {
		return err
	}
	if err := m.enter(stopping); err != nil {
		return err
	}
	return m.machine.stopK3s(ctx)
}

func (m *migration) handOver(ctx context.Context) error {
	// Pods run on while a server waits for the first one.
	if err := m.machine.awaitCluster(ctx); err != nil {
		return err
	}
	imported := make(chan error, 1)
	go func() {
		if m.imports() {
			imported <- m.machine.importData(ctx)
		}
		close(imported)
	}()
	// The wait for other hosts may have been long, so these may have changed.
	err := errors.Join(m.copyFiles(), m.copyImages())
	if err == nil {
		err = m.machine.endK3sPods(ctx)
	}
	if err := errors.Join(err, <-imported); err != nil {
		return err
	}
	m.Switched = time.Now()
	return m.enter(starting)
}

func (m *migration) start(ctx context.Context) error {
	if err := errors.Join(m.takeLinks(), m.machine.startKnarr(ctx)); err != nil {
		return err
	}
	if m.Role == options.Server {
		m.noteObjects(ctx)
	}
	return m.enter(running)
}
