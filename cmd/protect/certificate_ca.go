package protect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
	"knarr/internal/admin/installed"
	"knarr/internal/base/retry"
	"knarr/internal/controlplane/carotation"
	"knarr/internal/store/vault"
)

func rotateCACommand() *cli.Command {
	return &cli.Command{
		Name: "rotate-ca", Usage: "Replace the cluster's CAs and service account key; pods keep running",
		Action: command.OnVault(rotateCAs),
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "path", Usage: "Take new CAs of your own from this `DIRECTORY`; knarr makes the rest"},
			&cli.BoolFlag{Name: "force", Usage: "Let a CA that knarr makes replace one that your own root has issued"},
			&cli.DurationFlag{
				Name: "grace", Value: vault.DefaultGrace,
				Usage: "Keep trusting the old ones for this `DURATION` after all has been reissued",
			},
			&cli.DurationFlag{
				Name: "timeout", Value: 30 * time.Minute,
				Usage: "Stop waiting after this `DURATION`; the servers carry on. 0 does not wait",
			},
		}, command.DataDirFlags()...),
	}
}

// rotateCAs only asks: the servers do the work, so it may be interrupted and run again.
func rotateCAs(c *cli.Context, h installed.Host, v vault.Vault) (err error) {
	request := carotation.Request{Force: c.Bool("force"), Grace: c.Duration("grace")}
	if request.Grace < 0 || c.Duration("timeout") < 0 {
		return errors.New("--grace and --timeout must be 0 or more")
	}
	if c.IsSet("path") {
		request.Supplied, err = carotation.ReadSupplied(c.String("path"))
		if err != nil {
			return fmt.Errorf("--path: %w; nothing was changed", err)
		}
	}
	var resumed bool
	state, err := v.Update(c.Context, func(state *vault.State) error {
		resumed = state.Rotation.InProgress()
		switch {
		case !resumed:
			if err := h.CheckMayRotateCAs(c.Context); err != nil {
				return err
			}
			return carotation.Begin(state, request)
		case c.IsSet("path"):
			return errors.New("a rotation is in progress, and has its CAs: to wait for it, leave out --path")
		case c.IsSet("grace"):
			state.Rotation.Grace = request.Grace
		}
		return nil
	})
	if err != nil {
		return err
	}
	if resumed {
		fmt.Fprintln(c.App.Writer, "A rotation is in progress already.")
	} else {
		fmt.Fprintln(c.App.Writer, "The rotation has begun. It goes on if you stop this command, and knarr status shows it.")
	}
	if c.Duration("timeout") == 0 {
		return nil
	}
	// It would keep trying the certificates that are being replaced.
	v.Store.Close()
	return awaitCAs(c, h, state.Rotation.Step)
}

func awaitCAs(c *cli.Context, h installed.Host, begun vault.Step) error {
	ctx, cancel := context.WithTimeout(c.Context, c.Duration("timeout"))
	defer cancel()
	// This server is away for a moment in each stage, so failures are only a reason to ask again.
	for shown := ""; retry.Pause(ctx, time.Second); {
		rotation, err := h.CARotation(ctx)
		if err != nil {
			continue
		}
		if rotation.Finished && rotation.Step >= begun {
			fmt.Fprint(c.App.Writer, `The CAs and the service account key have been replaced, and the old ones are refused.
Copy the admin kubeconfig again, give new hosts a new token, and take a new snapshot.
`)
			return nil
		}
		api, err := h.Connect(ctx)
		if err != nil {
			continue
		}
		if progress, err := h.CAProgress(ctx, api, rotation); err == nil && progress.String() != shown {
			shown = progress.String()
			fmt.Fprintln(c.App.Writer, "Stage:", shown)
		}
	}
	return errors.New("it has not finished yet, and the servers carry on: see knarr status")
}
