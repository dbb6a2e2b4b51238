// Package netprobe is the program in the pods of `knarr check network`.
package netprobe

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"knarr/internal/protocol/wire"
)

// peerTimeout is how long a peer may stay silent. It covers two lost SYNs.
const peerTimeout = 3500 * time.Millisecond

// Run runs one of the commands in package wire.
func Run(arguments []string) error {
	switch {
	case len(arguments) == 1 && arguments[0] == wire.Serve:
		if err := listen(); err != nil {
			return err
		}
		return idle()
	case len(arguments) == 1 && arguments[0] == wire.Idle:
		return idle()
	case len(arguments) == 2 && arguments[0] == wire.Measure:
		var plan wire.Plan
		if err := json.Unmarshal([]byte(arguments[1]), &plan); err != nil {
			return fmt.Errorf("read the plan: %w", err)
		}
		return json.NewEncoder(os.Stdout).Encode(measure(plan))
	}
	return fmt.Errorf("unknown arguments %q: this program is run by `knarr check network` of the same version", arguments)
}

func idle() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	_, err := fmt.Println(wire.Started)
	<-ctx.Done()
	return err
}

func measure(plan wire.Plan) wire.Results {
	var results wire.Results
	var work sync.WaitGroup
	work.Go(func() { results.Pods = each(plan.Pods, measurePath) })
	work.Go(func() { results.Hosts = each(plan.Hosts, probeHost) })
	if plan.DNS {
		work.Go(func() { results.DNS, results.DNSPodAnswers = checkDNS(plan.DNSPods) })
	}
	work.Wait()
	return results
}

// each tries all targets at once, so that dead ones share one wait.
func each[T wire.Path | wire.Answer](targets []netip.AddrPort, try func(netip.AddrPort) T) map[netip.Addr]T {
	results := map[netip.Addr]T{}
	var lock sync.Mutex
	var work sync.WaitGroup
	for _, target := range targets {
		work.Go(func() {
			result := try(target)
			lock.Lock()
			defer lock.Unlock()
			results[target.Addr()] = result
		})
	}
	work.Wait()
	return results
}
