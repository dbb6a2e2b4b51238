package firewall

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/host"
	"knarr/internal/host/datadir"
)

const hostPortTable = "cni_hostport"

// hostPorts are the rules that the portmap plugin writes in one IP family. It
// does so only when a pod starts, so they can come back only from a copy.
type hostPorts struct {
	name string
	// entryRule is written with the first host port, and stays after the last.
	entryRule string
	list      func(context.Context) string
	restore   func(ctx context.Context, listing string) error
}

// KeepHostPorts restores pods' host ports after a firewall reload, until ctx ends.
func KeepHostPorts(ctx context.Context, log *slog.Logger, filter host.PacketFilter) error {
	var changed <-chan struct{}
	var poll <-chan time.Time
	kinds := []hostPorts{nftHostPorts("ip"), nftHostPorts("ip6")}
	if filter == host.NFTables {
		var err error
		changed, err = NotifyNFT(ctx, func(e NFTEvent) bool { return e.Table == hostPortTable })
		if err != nil {
			return err
		}
	} else {
		kinds = []hostPorts{iptablesHostPorts("iptables"), iptablesHostPorts("ip6tables")}
		poll = time.Tick(pollInterval)
	}
	for {
		for _, kind := range kinds {
			if err := kind.saveOrRestore(ctx, log); err != nil && ctx.Err() == nil {
				log.Warn("cannot keep the rules of pods' host ports: " + err.Error())
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
			retry.Pause(ctx, settleTime)
		case <-poll:
		}
	}
}

func (h hostPorts) saveOrRestore(ctx context.Context, log *slog.Logger) error {
	// Like the rules, the copy outlasts knarr and ends with the boot.
	path := filepath.Join(datadir.RunDir, "host-ports."+h.name)
	saved, _ := os.ReadFile(path)
	switch present := h.list(ctx); {
	case present == string(saved):
		return nil
	case strings.Contains(present, h.entryRule):
		return atomicfile.Write(path, []byte(present), 0o600)
	case len(saved) == 0 || ctx.Err() != nil:
		return nil
	}
	log.Warn("something deleted the rules of pods' host ports: restoring them")
	return h.restore(ctx, string(saved))
}

func nftHostPorts(family string) hostPorts {
	return hostPorts{
		name: family, entryRule: "jump hostports",
		list: func(ctx context.Context) string {
			listing, _ := run(ctx, "", "nft", "--stateless", "list", "table", family, hostPortTable)
			return listing
		},
		restore: func(ctx context.Context, listing string) error {
			return recreateTable(ctx, family+" "+hostPortTable, listing)
		},
	}
}

func iptablesHostPorts(program string) hostPorts {
	return hostPorts{
		name: program, entryRule: "-j CNI-HOSTPORT-DNAT",
		list: func(ctx context.Context) string {
			listing, _ := run(ctx, "", program, "-w", "-t", "nat", "-S")
			var own strings.Builder
			for line := range strings.Lines(listing) {
				if strings.Contains(line, " CNI-HOSTPORT-") || strings.Contains(line, " CNI-DN-") {
					own.WriteString(line)
				}
			}
			return own.String()
		},
		restore: func(ctx context.Context, listing string) error {
			var script string
			for line := range strings.Lines(listing) {
				// Unlike -N, this form accepts a chain that a flush has left.
				if name, declares := strings.CutPrefix(line, "-N "); declares {
					line = ":" + strings.TrimSpace(name) + " - [0:0]\n"
				}
				script += line
			}
			return iptablesRestore(ctx, program, "nat", script)
		},
	}
}
