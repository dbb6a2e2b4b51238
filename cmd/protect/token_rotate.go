package protect

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
	"knarr/internal/admin/installed"
	"knarr/internal/base/logging"
	"knarr/internal/base/retry"
	"knarr/internal/protocol/token"
	"knarr/internal/store/vault"
)

func rotateTokenCommand() *cli.Command {
	return &cli.Command{
		Name: "rotate", Usage: "Replace the server's token on all servers", Action: command.OnVault(rotateToken),
		Flags: append([]cli.Flag{
			&cli.StringFlag{
				Name: "token", Aliases: []string{"t"}, Usage: "Go ahead only if this is the present `TOKEN`",
			},
			&cli.StringFlag{Name: "new-token", Usage: "The new `TOKEN`", DefaultText: "random"},
		}, command.DataDirFlags()...),
	}
}

func secretOf(c *cli.Context, flag, otherwise string) (string, error) {
	if !c.IsSet(flag) {
		return otherwise, nil
	}
	parsed, err := token.Parse(c.String(flag))
	if err != nil {
		return "", fmt.Errorf("--%s: %w", flag, err)
	}
	return parsed.Secret, nil
}

func rotateToken(c *cli.Context, h installed.Host, v vault.Vault) error {
	fresh, freshErr := secretOf(c, "new-token", token.NewSecret())
	expected, err := secretOf(c, "token", "")
	if err := errors.Join(freshErr, err, token.CheckSecret(fresh)); err != nil {
		return err
	}
	file := h.InUse().Control.Runtime.TokenFile
	state, err := v.Update(c.Context, func(state *vault.State) error {
		agents, _ := token.Read(h.InUse().Control.Runtime.AgentTokenFile)
		switch {
		case expected != "" && expected != state.Token:
			return errors.New("--token is not the present token, so nothing was changed")
		case fresh == state.Token || fresh == agents.Secret || slices.Contains(state.FormerTokens, fresh):
			return errors.New("this cluster has used the new token before, so nothing was changed: choose another")
		}
		state.FormerTokens = append(state.FormerTokens, state.Token)
		state.Token, state.TokenSince = fresh, time.Now().UTC().Truncate(time.Second)
		return nil
	})
	if err != nil {
		return err
	}
	former := state.TokenNumber() - 1
	fmt.Fprintf(c.App.Writer,
		`Token number %d is in effect. Each server writes it to %s, and nodes that have joined stay.
Keep a copy off this host, and take a new snapshot.
Snapshots from before %s need the old token, number %d, which is kept in %s.
`, state.TokenNumber(), file, state.TokenSince.Format(time.RFC3339), former, token.FormerFile(file, former))

	late := errors.New("this server has not written it yet: see knarr status")
	ctx, cancel := context.WithTimeoutCause(c.Context, time.Minute, late)
	defer cancel()
	return retry.Until(ctx, logging.New(os.Stderr, false), "this server", func() error {
		if written, _ := token.Read(file); written.Secret != fresh {
			return errors.New("it has not written the new token")
		}
		return nil
	})
}
