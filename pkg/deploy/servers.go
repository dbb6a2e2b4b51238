package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"knarr/internal/controlplane/servers"
	"knarr/internal/release/version"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// With several servers, each records what it holds in the Addon's status, and
// all draw the same conclusion from that: one acts, and the others stand by.

// ownEntry says which content this server holds. A file that is being written
// keeps the entry that it had.
func (p *pass) ownEntry() []k3sv1.ServerContent {
	switch {
	case p.unreadable != nil || p.file != nil && p.file.Writing && p.roster != nil:
		if i := slices.IndexFunc(p.addon.Status.Servers, p.isOwn); i >= 0 {
			return []k3sv1.ServerContent{p.addon.Status.Servers[i]}
		}
		if p.file == nil {
			return nil
		}
	case p.file == nil:
		return nil
	}
	entry := k3sv1.ServerContent{Name: p.server, Checksum: p.file.Checksum}
	if p.roster != nil && p.file.Checksum != "" && isPackaged(p.tracker.root, p.file.Path) {
		entry.Version = version.Number()
	}
	return []k3sv1.ServerContent{entry}
}

func (p *pass) isOwn(entry k3sv1.ServerContent) bool { return entry.Name == p.server }

// recordServer sets this server's entry, and leaves those of the other servers.
func (p *pass) recordServer(status *k3sv1.AddonStatus) {
	var others []k3sv1.ServerContent
	if p.roster != nil {
		others = slices.DeleteFunc(slices.Clone(status.Servers), p.isOwn)
	}
	status.Servers = append(others, p.ownEntry()...)
	slices.SortFunc(status.Servers, func(a, b k3sv1.ServerContent) int { return cmp.Compare(a.Name, b.Name) })
}

// holders lists the entries that count: those of present servers and, of a
// packaged file, those of the newest version.
func holders(addon *k3sv1.Addon, view servers.View) []k3sv1.ServerContent {
	all := slices.DeleteFunc(slices.Clone(addon.Status.Servers), func(entry k3sv1.ServerContent) bool {
		return view.Find(entry.Name).Name == ""
	})
	return slices.DeleteFunc(slices.Clone(all), func(entry k3sv1.ServerContent) bool {
		return entry.Version != "" && slices.ContainsFunc(all, func(other k3sv1.ServerContent) bool {
			return other.Version != "" && version.Compare(other.Version, entry.Version) > 0
		})
	})
}

// responsibleServer prefers the elected server, whose loss is noticed soonest.
func responsibleServer(held []k3sv1.ServerContent, view servers.View) string {
	isLeader := func(entry k3sv1.ServerContent) bool { return entry.Name == view.Leader }
	if len(held) == 0 || slices.ContainsFunc(held, isLeader) {
		return view.Leader
	}
	// A server with no node always counts as up, so it comes last.
	for _, agentless := range []bool{false, true} {
		for _, entry := range held {
			if server := view.Find(entry.Name); server.Up && server.Agentless == agentless {
				return entry.Name
			}
		}
	}
	return held[0].Name
}

// coordinate records this server's content, and reports whether this server is to act on the Addon.
func (p *pass) coordinate(ctx context.Context) (proceed bool, err error) {
	updated := p.addon.DeepCopy()
	p.recordServer(&updated.Status)
	if p.file == nil && p.vanished && len(updated.Status.Servers) < len(p.addon.Status.Servers) {
		// An entry with no name stays when this server's is gone, and keeps the others from pruning.
		updated.Status.Servers = append([]k3sv1.ServerContent{{}}, updated.Status.Servers...)
	}
	if err := p.save(ctx, updated); err != nil {
		return false, err
	}
	view := p.roster.View()
	held := holders(p.addon, view)
	p.someAreDown = slices.ContainsFunc(view.Servers, func(server servers.Server) bool { return !server.Up })
	// Nobody chose to delete a file that went with its server.
	p.vanished = len(held) == 0 && len(p.addon.Status.Servers) > 0

	if responsibleServer(held, view) != p.server {
		*p.addonState = addonState{version: p.version, adapted: p.adapted}
		if p.file != nil && p.file.Problem() == nil {
			// This server's other Addons need to know the file's objects. The one that acts reports errors.
			_, _ = p.adaptFile(ctx)
		}
		status := p.addon.Status
		isCurrent := p.file == nil || p.file.Checksum == p.addon.Spec.Checksum || len(held) < len(status.Servers)
		ready := isCurrent && meta.IsStatusConditionTrue(status.Conditions, k3sv1.ConditionReady)
		p.tracker.publish(p.name, p.file, outcome{ready: ready, failed: status.Error != nil}, false)
		return false, nil
	}
	if !slices.ContainsFunc(held, func(entry k3sv1.ServerContent) bool { return entry.Checksum != held[0].Checksum }) {
		return true, nil
	}
	*p.addonState = addonState{version: p.version, inventory: p.addon.Status.Objects}
	p.addFileFault(reasonWaitingForServers, p.addon.Spec.Source, describeDifference(held))
	return false, p.report(ctx)
}

func describeDifference(held []k3sv1.ServerContent) string {
	var parts []string
	for _, entry := range held {
		parts = append(parts, fmt.Sprintf("%s has %.8s", entry.Name, cmp.Or(entry.Checksum, "nothing")))
	}
	return "it is frozen until the servers agree: " + strings.Join(parts, ", ") +
		". For a server that is gone for good, delete its Node"
}

// isHeldElsewhere reports whether another server has the file of an Addon, which may be nil.
func (p *pass) isHeldElsewhere(addon *k3sv1.Addon) bool {
	return p.roster != nil && addon != nil && len(slices.DeleteFunc(holders(addon, p.roster.View()), p.isOwn)) > 0
}

// declaredElsewhere reports whether an Addon of another server's still wants an object.
func (p *pass) declaredElsewhere(owner string, key k3sv1.ObjectKey) bool {
	addon := p.watches.addon(owner)
	if !p.isHeldElsewhere(addon) {
		return false
	}
	// One that is not listed yet has only just been applied.
	return !slices.ContainsFunc(addon.Status.Objects, func(object k3sv1.ManagedObject) bool {
		return object.Removed && object.Key() == key
	})
}

// isGone asks the API too, since a server that has just joined may not be in the cache.
func (p *pass) isGone(ctx context.Context, server string) bool {
	if p.roster.View().Find(server).Name != "" {
		return false
	}
	all, err := servers.List(ctx, p.health.Client)
	return err == nil && servers.View{Servers: all}.Find(server).Name == ""
}
