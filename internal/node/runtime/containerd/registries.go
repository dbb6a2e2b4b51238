package containerd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/internal/node/runtime/registries"
)

func (d *Daemon) hostsDir() string     { return filepath.Join(d.configDir(), "certs.d") }
func (d *Daemon) lastGoodFile() string { return filepath.Join(d.configDir(), "registries.json") }

// loadRegistries falls back on the last good settings. With none it fails, since
// pulls would go past the user's mirrors.
func (d *Daemon) loadRegistries() error {
	settings, err := registries.Read(d.node.AgentConfig.PrivateRegistry)
	if err != nil {
		lastGood, found := atomicfile.ReadJSON[registries.Settings](d.lastGoodFile())
		if !found {
			return retry.Permanent(err)
		}
		settings = lastGood
	}
	return d.useRegistries(settings)
}

func (d *Daemon) useRegistries(settings registries.Settings) error {
	overridden, err := d.ownMirror.WriteHosts(settings, d.hostsDir(), d.node.Containerd.NoDefaultEndpoint)
	if d.node.EmbeddedRegistry && len(settings.Mirrors) == 0 {
		d.log.Warn("this node shares no images until " + d.node.AgentConfig.PrivateRegistry +
			` lists their registries, or "*", under mirrors`)
	}
	for _, line := range settings.NotDone {
		d.log.Warn(line)
	}
	for _, path := range overridden {
		d.log.Warn(path + " is your own file, " +
			"so it stands in for that registry's mirrors and TLS settings in registries.yaml")
	}
	if err := errors.Join(err, atomicfile.WriteJSON(d.lastGoodFile(), settings)); err != nil {
		return err
	}
	d.registries = settings
	return nil
}

// FollowRegistries applies each edit of registries.yaml, until ctx ends or it
// returns a Restart: the daemon reads logins only when it starts.
func (d *Daemon) FollowRegistries(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	path, running, reported := d.node.AgentConfig.PrivateRegistry, d.registries.LoginsByHost(), ""
	// The watch would make it private, but a readable kubeconfig may be in it.
	_ = os.MkdirAll(filepath.Dir(path), 0o755)
	wakeup.WatchDir(ctx, filepath.Dir(path), nil, 5*time.Second, func() bool {
		settings, err := registries.Read(path)
		kept := "registry settings"
		if err == nil && !reflect.DeepEqual(settings, d.registries) {
			err = d.useRegistries(settings)
			if err == nil {
				d.log.Info("applied " + path)
			}
		}
		if err == nil && !maps.Equal(running, settings.LoginsByHost()) {
			// A template that has broken since would keep the daemon from coming back.
			err = d.writeConfig(ctx)
			if err == nil {
				stop(Restart{"the registries' logins have changed"})
			}
			kept = "logins"
		}
		problem := fmt.Sprint(err)
		if err != nil && problem != reported {
			d.log.Error(problem + ". The last good " + kept + " stay in use")
		}
		reported = problem
		return err == nil
	})
	return context.Cause(ctx)
}
