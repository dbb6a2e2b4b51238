package manage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
	"knarr/internal/admin/flowview"
	"knarr/internal/base/retry"
	"knarr/internal/protocol/flow"
)

const (
	flowsInterval                  = 2 * time.Second
	nodesMissing  command.ExitCode = 2
)

// FlowsCommand returns knarr flows.
func FlowsCommand() *cli.Command {
	text := func(name, usage string, aliases ...string) cli.Flag {
		return &cli.StringFlag{Name: name, Usage: usage, Aliases: aliases}
	}
	return &cli.Command{
		Name: "flows", Usage: "Show the connections of the cluster's pods", HideHelpCommand: true, Action: showFlows,
		Description: "The servers need --flows. It exits with 2 if a node did not answer.",
		Flags: []cli.Flag{
			text("namespace", "Only connections with a pod or Service in this `NAMESPACE`", "n"),
			text("pod", "Only those from or to this pod, as `[NAMESPACE/]NAME`; * matches any text"),
			text("service", "Only those through this Service, as `[NAMESPACE/]NAME`"),
			text("ip", "Only those from or to this `ADDRESS` or range"),
			&cli.IntFlag{Name: "port", Usage: "Only those from or to this `PORT`", DefaultText: "any"},
			text("protocol", "Only this `PROTOCOL`: tcp, udp, sctp, icmp, icmpv6 or a number"),
			text("verdict", "Only those with this `VERDICT` of the network policies: allowed or denied"),
			&cli.DurationFlag{
				Name: "since", Usage: "Only those with a packet in the last `DURATION`", DefaultText: "any",
			},
			&cli.StringSliceFlag{Name: "node", Usage: "Ask only this `NODE`; may be repeated"},
			&cli.StringFlag{
				Name: "by", Value: "connection", Usage: "One row for each `KIND`: connection, pod or service",
			},
			command.Switch("watch", "Go on to print each row that is new or has changed", "w"),
			command.OutputFlag(), command.KubeconfigFlag(),
		},
	}
}

// flowQuery is what the flags ask for.
type flowQuery struct {
	client flowview.Client
	nodes  []string
	filter flowview.Filter
	by     flowview.Grouping
}

func (q flowQuery) run(ctx context.Context) (flowview.View, error) {
	view, err := q.client.Gather(ctx, q.nodes)
	view.Flows = q.by.Arrange(q.filter.Apply(view.Flows, time.Now()))
	return view, err
}

func showFlows(c *cli.Context) error {
	filter, err := flowFilter(c)
	q := flowQuery{nodes: c.StringSlice("node"), filter: filter, by: flowview.Grouping(c.String("by"))}
	if !slices.Contains([]flowview.Grouping{flowview.ByConnection, flowview.ByPod, flowview.ByService}, q.by) {
		err = errors.Join(err, fmt.Errorf("--by is connection, pod or service, not %q", q.by))
	}
	if err := errors.Join(command.NoArguments(c), err); err != nil {
		return err
	}
	api, err := command.API(c)
	if err != nil {
		return err
	}
	q.client, err = flowview.NewClient(api)
	if err != nil {
		return err
	}
	view, err := q.run(c.Context)
	if err != nil {
		return err
	}
	if c.Bool("watch") {
		return watchFlows(c, q, view)
	}
	err = command.PrintValue(c, view, func(out io.Writer) error { return newFlowTable(q.by).write(out, view.Flows) })
	for _, note := range flowNotes(view) {
		fmt.Fprintln(c.App.ErrWriter, note)
	}
	if err == nil && len(view.Missing) > 0 {
		return nodesMissing
	}
	return err
}

func flowFilter(c *cli.Context) (flowview.Filter, error) {
	filter := flowview.Filter{
		Namespace: c.String("namespace"), Pod: c.String("pod"), Service: c.String("service"),
		Port: uint16(c.Int("port")), Verdict: flow.Verdict(strings.ToLower(c.String("verdict"))),
		Since: c.Duration("since"),
	}
	var errs []error
	require := func(flag string, valid bool, want string) {
		if c.IsSet(flag) && !valid {
			errs = append(errs, fmt.Errorf("--%s is %s, not %q", flag, want, fmt.Sprint(c.Value(flag))))
		}
	}
	isPattern := func(flag string, slashes int) bool {
		_, err := path.Match(c.String(flag), "")
		return err == nil && c.String(flag) != "" && strings.Count(c.String(flag), "/") <= slashes
	}
	filter.Addresses, _ = netip.ParsePrefix(c.String("ip"))
	if address, err := netip.ParseAddr(c.String("ip")); err == nil {
		filter.Addresses = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
	}
	protocolErr := filter.Protocol.UnmarshalText([]byte(c.String("protocol")))
	require("namespace", isPattern("namespace", 0), "a namespace's name")
	require("pod", isPattern("pod", 1), "NAME or NAMESPACE/NAME")
	require("service", isPattern("service", 1), "NAME or NAMESPACE/NAME")
	require("ip", filter.Addresses.IsValid(), "an address or a range such as 10.42.1.0/24")
	require("port", filter.Port != 0 && int(filter.Port) == c.Int("port"), "from 1 to 65535")
	require("protocol", protocolErr == nil && filter.Protocol != 0, "tcp, udp, sctp, icmp, icmpv6 or a number up to 255")
	require("verdict", filter.Verdict == flow.Allowed || filter.Verdict == flow.Denied, "allowed or denied")
	require("since", filter.Since > 0, "a time above zero")
	return filter, errors.Join(errs...)
}

// watchFlows outlasts a server's restart. It prints each note when that first applies.
func watchFlows(c *cli.Context, q flowQuery, view flowview.View) error {
	write := newFlowTable(q.by).write
	if c.String("output") == "json" {
		write = writeFlowLines
	}
	var changes flowview.Changes
	var said []string
	var failure error
	for {
		notes := flowNotes(view)
		if failure != nil {
			notes = []string{"waiting for the API: " + failure.Error()}
		} else if err := write(c.App.Writer, changes.Next(view.Flows)); err != nil {
			return err
		}
		for _, note := range notes {
			if !slices.Contains(said, note) {
				fmt.Fprintln(c.App.ErrWriter, note)
			}
		}
		said = notes
		if !retry.Pause(c.Context, flowsInterval) {
			return nil
		}
		view, failure = q.run(c.Context)
	}
}

func writeFlowLines(out io.Writer, rows []flowview.Row) error {
	lines := json.NewEncoder(out)
	for _, row := range rows {
		if err := lines.Encode(row); err != nil {
			return err
		}
	}
	return nil
}
