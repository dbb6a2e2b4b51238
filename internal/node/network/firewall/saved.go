package firewall

import (
	"context"
	"errors"
	"os"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host"
	"knarr/internal/host/datadir"
)

// savedFile lets the next run restore the rules before it reaches the API. Like
// the rules and the tunnel, it ends with the boot.
const savedFile = datadir.RunDir + "/pod-network-rules.json"

type savedRules struct {
	Filter   host.PacketFilter
	Families []Family
}

func (f *Firewall) save() {
	if err := atomicfile.WriteJSON(savedFile, savedRules{f.filter, f.families}); err != nil {
		f.log.Warn("cannot save the pod network's rules: " + err.Error())
		os.Remove(savedFile)
	}
}

// resume writes the last run's rules again, in case they were deleted since.
func (f *Firewall) resume(ctx context.Context) error {
	saved, found := atomicfile.ReadJSON[savedRules](savedFile)
	if !found {
		return nil // this is the first run since the boot
	}
	if err := f.Set(ctx, saved.Families); err != nil {
		return err
	}
	if saved.Filter != host.IPTables || f.filter == host.IPTables {
		return nil
	}
	// The host has got nft since. The old chains would shut out nodes that join later.
	var errs []error
	for _, family := range saved.Families {
		for guard := range family.iptablesGuards() {
			errs = append(errs, guard.remove(ctx, family.iptables()))
		}
	}
	return errors.Join(errs...)
}
