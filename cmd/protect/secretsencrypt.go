package protect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
	"knarr/internal/admin/installed"
	"knarr/internal/base/retry"
	"knarr/internal/controlplane/encryption"
	"knarr/internal/controlplane/servers"
	"knarr/internal/store/vault"
)

// SecretsEncryptCommand returns knarr secrets-encrypt.
func SecretsEncryptCommand() *cli.Command {
	waiting := func() []cli.Flag {
		return append(command.DataDirFlags(), &cli.DurationFlag{
			Name: "timeout", Value: 10 * time.Minute,
			Usage: "Stop waiting after this `DURATION`; the servers carry on. 0 does not wait",
		})
	}
	return &cli.Command{
		Name: "secrets-encrypt", Usage: "Encrypt Secrets in the datastore, and rotate the key", HideHelpCommand: true,
		Subcommands: []*cli.Command{
			{
				Name: "status", Usage: "Show the keys, and whether all servers have them",
				Flags:  append(command.DataDirFlags(), command.OutputFlag()),
				Action: command.OnVault(printEncryption),
			},
			{
				Name: "enable", Usage: "Turn encryption on, for existing Secrets too",
				Flags:  waiting(),
				Action: command.OnVault(addKey),
			},
			{
				Name: "rotate-keys", Usage: "Encrypt all Secrets with a new key",
				Flags:  waiting(),
				Action: command.OnVault(addKey),
			},
		},
	}
}

type encryptionStatus struct {
	Enabled bool            `json:"enabled"`
	Stage   vault.Stage     `json:"stage,omitempty"`
	Keys    []encryptionKey `json:"keys"`
	// Lagging names the servers that have not loaded the present keys.
	Lagging []string `json:"lagging"`
}

type encryptionKey struct {
	Name     string    `json:"name"`
	Provider string    `json:"provider"`
	Created  time.Time `json:"created"`
	Active   bool      `json:"active"`
}

func readEncryption(ctx context.Context, h installed.Host, v vault.Vault) (encryptionStatus, error) {
	state, err := v.Read(ctx)
	e := state.Encryption
	r := encryptionStatus{Enabled: e.Enabled(), Stage: e.Stage, Keys: []encryptionKey{}, Lagging: []string{}}
	if err != nil || !r.Enabled {
		return r, err
	}
	r.Keys = describeKeys(e)
	all, err := h.Servers(ctx)
	r.Lagging = append(r.Lagging, encryption.Lagging(e, servers.Names(all))...)
	return r, err
}

func describeKeys(e vault.Encryption) (keys []encryptionKey) {
	active := 0
	if e.Stage == vault.StagePrepare {
		// The newest key is not used for writing until all servers can read with it.
		active = 1
	}
	for i, key := range e.Keys {
		keys = append(keys, encryptionKey{key.Name, key.Provider, key.Created, i == active})
	}
	return keys
}

func (r encryptionStatus) progress() string {
	if len(r.Lagging) > 0 {
		return fmt.Sprintf("Stage: %s, waiting for %s", r.Stage, strings.Join(r.Lagging, ", "))
	}
	return fmt.Sprintf("Stage: %s, on all servers", r.Stage)
}

func printEncryption(c *cli.Context, h installed.Host, v vault.Vault) error {
	r, err := readEncryption(c.Context, h, v)
	if err != nil {
		return err
	}
	return command.PrintValue(c, r, func(out io.Writer) error {
		if !r.Enabled {
			_, err := fmt.Fprintln(out, "Encryption is off: knarr secrets-encrypt enable turns it on")
			return err
		}
		fmt.Fprintf(out, "Encryption is on\n%s\n\n", r.progress())
		rows := [][]string{{"KEY", "PROVIDER", "CREATED", "USE"}}
		for _, k := range r.Keys {
			use := "reading"
			if k.Active {
				use = "writing"
			}
			rows = append(rows, []string{k.Name, k.Provider, k.Created.Format(time.RFC3339), use})
		}
		return command.Table(out, rows)
	})
}

// addKey only asks: the servers do the work, so it may be interrupted and run again.
func addKey(c *cli.Context, h installed.Host, v vault.Vault) error {
	rotating := c.Command.Name == "rotate-keys"
	if h.InUse().Control.HasOwnEncryption() {
		return errors.New("this server's apiserver has your own encryption-provider-config, " +
			"so its keys are yours to manage")
	}
	_, err := v.Update(c.Context, func(state *vault.State) error {
		switch e := &state.Encryption; {
		case rotating && !e.Enabled():
			return errors.New("encryption is off: run knarr secrets-encrypt enable")
		case !e.Enabled() || rotating && e.Stage == vault.StageFinished:
			e.AddKey(h.InUse().Control.EncryptProvider)
		}
		return nil
	})
	if err != nil || c.Duration("timeout") == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Context, c.Duration("timeout"))
	defer cancel()
	for shown := ""; retry.Pause(ctx, 500*time.Millisecond); {
		// The API is away for a moment when encryption is turned on.
		r, err := readEncryption(ctx, h, v)
		switch {
		case err != nil:
		case r.Stage == vault.StageFinished:
			fmt.Fprintln(c.App.Writer, "All Secrets are encrypted with", r.Keys[0].Name)
			return nil
		case r.progress() != shown:
			shown = r.progress()
			fmt.Fprintln(c.App.Writer, shown)
		}
	}
	return errors.New("it has not finished yet, and the servers carry on: see knarr secrets-encrypt status")
}
