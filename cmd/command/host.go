package command

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"knarr/internal/admin/installed"
	"knarr/internal/store/vault"
)

// Host finds knarr on this host, for a command that takes DataDirFlags.
func Host(c *cli.Context) (installed.Host, error) {
	if err := NeedRoot(c); err != nil {
		return installed.Host{}, err
	}
	return installed.Find(c.String("config"), c.String("data-dir"))
}

// OnHost is the action of such a command, if it takes no arguments.
func OnHost(run func(*cli.Context, installed.Host) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		h, err := Host(c)
		if err := cmp.Or(NoArguments(c), err); err != nil {
			return err
		}
		return run(c, h)
	}
}

// OnVault is OnHost for a command that needs the running server's datastore.
func OnVault(run func(*cli.Context, installed.Host, vault.Vault) error) cli.ActionFunc {
	return OnHost(func(c *cli.Context, h installed.Host) error {
		v, err := h.Vault()
		if err != nil {
			return err
		}
		defer v.Store.Close()
		return run(c, h, v)
	})
}
