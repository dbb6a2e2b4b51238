package manage

import (
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
	"knarr/internal/admin/netcheck"
)

func networkCommand() *cli.Command {
	return &cli.Command{
		Name: "network", Usage: "Test reachability, path MTU and DNS between the nodes' pods", ArgsUsage: "[NODE...]",
		Description: fmt.Sprintf("One check covers at most %d nodes. In a larger cluster it takes a sample, "+
			"unless you name them.", netcheck.MaxNodes),
		HideHelpCommand: true, Action: checkNetwork,
		Flags: []cli.Flag{
			&cli.DurationFlag{
				Name: "timeout", Value: time.Minute,
				Usage: "Give up on a probe pod that has not started after this `DURATION`",
			},
			command.OutputFlag(), command.KubeconfigFlag(),
		},
	}
}

func checkNetwork(c *cli.Context) error {
	timeout := c.Duration("timeout")
	if timeout < time.Second || timeout > netcheck.MaxStartTimeout {
		return fmt.Errorf("--timeout must be from 1s to %s, not %s", netcheck.MaxStartTimeout, timeout)
	}
	api, err := command.API(c)
	if err != nil {
		return err
	}
	// Each of these would otherwise leave the probes behind. SIGPIPE is apart
	// because a broken connection raises it too.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(c.Context, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	report, err := netcheck.Run(ctx, api, netcheck.Options{
		Nodes: c.Args().Slice(), StartTimeout: timeout, Progress: c.App.ErrWriter,
	})
	if report == nil {
		return err
	}
	err = errors.Join(err, command.PrintValue(c, report, report.WriteText))
	if len(report.Problems) > 0 {
		return errors.Join(err, fmt.Errorf("problems found: %d", len(report.Problems)))
	}
	return err
}
