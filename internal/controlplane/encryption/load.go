package encryption

import (
	"context"
	"errors"
	"time"

	"k8s.io/apiserver/pkg/server/options/encryptionconfig/controller"
	"k8s.io/component-base/metrics/legacyregistry"

	"knarr/internal/base/atomicfile"
	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

// Prepare writes the configuration that this process's apiserver will start with.
func Prepare(control *config.Control, state vault.Encryption) error {
	// Upstream takes this only as a package variable. Its default is a minute.
	controller.EncryptionConfigFileChangePollDuration = 2 * time.Second
	return write(control, state)
}

func write(control *config.Control, state vault.Encryption) error {
	return atomicfile.Write(control.Runtime.EncryptionConfig, Config(state), 0o600)
}

// Load gives the running apiserver a configuration. It fails until that is in
// use, and then tells the other servers so.
func Load(ctx context.Context, v vault.Vault, control *config.Control, self string, state vault.Encryption) error {
	wanted := hash(state)
	if err := write(control, state); err != nil || state.Loaded[self] == wanted {
		return err
	}
	if inUse() != wanted {
		return errors.New("the apiserver has not loaded the encryption keys yet")
	}
	_, err := v.Update(ctx, func(latest *vault.State) error {
		if latest.Encryption.Loaded == nil {
			latest.Encryption.Loaded = map[string]string{}
		}
		latest.Encryption.Loaded[self] = wanted
		return nil
	})
	return err
}

// inUse reads the only place where the apiserver says what it has loaded.
func inUse() string {
	// A fault in another metric leaves this one in the result.
	families, _ := legacyregistry.DefaultGatherer.Gather()
	for _, family := range families {
		if family.GetName() != "apiserver_encryption_config_controller_last_config_info" {
			continue
		}
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				if label.GetName() == "hash" {
					return label.GetValue()
				}
			}
		}
	}
	return ""
}
