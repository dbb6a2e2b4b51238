package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"knarr/internal/addon/handover"
	"knarr/internal/admin/doctor"
	"knarr/internal/admin/install"
	"knarr/internal/admin/installed"
	"knarr/internal/admin/migrate/k3s"
	"knarr/internal/admin/status"
	"knarr/internal/base/args"
	"knarr/internal/base/atomicfile"
	"knarr/internal/host"
	"knarr/internal/host/datadir"
	"knarr/internal/node/runtime/registries"
	"knarr/internal/options"
	"knarr/internal/protocol/volume"
	"knarr/internal/release/version"
	"knarr/internal/store/datastore"
	"knarr/internal/store/k3sdata"
	"knarr/pkg/cluster"
	"knarr/pkg/daemons/config"
)

// programBytes is room for knarr's binary, its unpacked programs and its own images.
const programBytes = 512 << 20

// A plan has a list of sentences for each heading. Anything to decide stops the move.
type plan struct {
	*migration
	kept, replaced, leftOut, notes, toDecide []string
	bytes                                    int64
	outage                                   time.Duration
}

func add(list *[]string, format string, values ...any) {
	*list = append(*list, fmt.Sprintf(format, values...))
}

// plan changes nothing. It prints what the move will do, and fails if that cannot begin.
func (m *migration) plan(ctx context.Context) error {
	ignored := dropOwnVariables()
	theirs, err := m.findK3s(ctx)
	if err != nil {
		return err
	}
	found, err := m.readSettings(ctx)
	if err != nil {
		return err
	}
	p := &plan{migration: m, bytes: programBytes, outage: 10 * time.Second}
	p.leftOut, p.toDecide = args.Strings(m.carried.LeftOut), args.Strings(m.carried.Decisions)
	if len(ignored) > 0 {
		add(&p.leftOut, "%s in this shell, as the settings are those of k3s's service and your flags",
			strings.Join(ignored, ", "))
	}
	p.checkIsFree()
	if found != nil {
		p.addDatastore(ctx, found)
		p.addObjects(ctx)
	}
	p.addFiles()
	p.addNode()
	p.addService()
	p.checkHost(ctx)
	m.say("This host is a k3s %s, version %s, run by %s. The plan for knarr %s:",
		m.Role, theirs, m.K3s.Path, version.Number())
	p.print(found)
	if len(p.toDecide) > 0 {
		return errors.New("the move cannot begin until the points under \"To decide\" are settled; nothing was changed")
	}
	return nil
}

// checkIsFree refuses to mix k3s's cluster with what a knarr has left here.
func (p *plan) checkIsFree() {
	dir := p.config.Node.DataDir
	if wouldWriteInto(dir, p.DataDir) {
		add(&p.toDecide, "k3s's data is in %s, so knarr's cannot go to %s: give another --data-dir", p.DataDir, dir)
	}
	if p.Phase != "" {
		if dir != p.KnarrDataDir {
			add(&p.toDecide, "this move began with the data directory %s: to change that, first roll back", p.KnarrDataDir)
		}
		return
	}
	p.KnarrDataDir = dir
	if record, _ := installed.Read(); record.HasService() || len(datadir.Formats(dir)) > 0 {
		add(&p.toDecide, "knarr has been installed here before: knarr uninstall --purge deletes that and its data")
		return
	}
	inTheWay, _ := filepath.Glob(config.DefaultConfigFile + ".d/*")
	inTheWay = append(inTheWay, config.DefaultConfigFile)
	if p.copiesRegistries() {
		inTheWay = append(inTheWay, p.config.Node.AgentConfig.PrivateRegistry)
	}
	for _, path := range inTheWay {
		if atomicfile.Exists(path) {
			add(&p.toDecide, "%s is there already, and knarr's settings come from k3s's: move it away", path)
		}
	}
}

// wouldWriteInto also finds a k3s whose directory is one of those that knarr makes in its own.
func wouldWriteInto(knarrs string, theirs k3s.DataDir) bool {
	knarrs = atomicfile.RealPath(knarrs)
	return slices.ContainsFunc([]string{"server", "agent", "data"}, func(part string) bool {
		return overlap(atomicfile.RealPath(filepath.Join(knarrs, part)), atomicfile.RealPath(string(theirs)))
	})
}

func (p *plan) addDatastore(ctx context.Context, found *k3sdata.Cluster) {
	p.bytes += 2 * found.Bytes
	for _, other := range p.Servers.Addresses {
		if err := p.checkStopped(ctx, other); err != nil && !errors.Is(err, errK3sRuns) {
			add(&p.toDecide, "the server %s does not answer (%v): start it, or delete its Node", other, err)
		}
	}
	if p.Servers.Etcd && p.Servers.Own < 0 {
		add(&p.toDecide, "none of etcd's members has an address of this host: give the host its earlier address")
	} else if p.Servers.Etcd && p.imports() && p.Phase != stopping && p.checkStopped(ctx, p.Servers.Addresses[0]) == nil {
		add(&p.toDecide, "k3s is stopped here, so this server may lack the latest writes: start k3s first")
	}
	if !p.imports() {
		add(&p.kept, "the cluster's objects, CAs and tokens, which the first server copies")
		return
	}
	p.bytes += found.ScratchBytes
	p.outage += time.Duration(found.Objects) * time.Millisecond / 2
	if _, err := cluster.CheckK3s(ctx, &p.config.Control, p.source); err != nil {
		add(&p.toDecide, "%v", err)
	}
	add(&p.kept, "%d objects with their UIDs, from %s", found.Objects, found.Kind)
	add(&p.kept, "the CAs, tokens and encryption keys, so kubeconfigs and service account tokens go on working")
	if kind := datastore.KindOf(&p.config.Control); found.Kind.IsExternal() && kind.IsExternal() {
		add(&p.replaced, "k3s's database, by the one that datastore-endpoint in %s names. "+
			"Unless you give that flag, it is on the same server, with _knarr after its name", config.DefaultConfigFile)
	} else if found.Kind.IsExternal() {
		add(&p.replaced, "%s, by %s", found.Kind, kind)
	}
}

func (p *plan) addObjects(ctx context.Context) {
	api, err := p.k3sAPI("")
	if err == nil {
		err = p.checkK3sReady(ctx, "")
	}
	var report handover.Report
	if err == nil {
		report, err = handover.Plan(ctx, api, &p.config.Control, p.DataDir.Join("server/manifests"))
	}
	if err != nil {
		add(&p.notes, "k3s's API does not answer, so its components, charts and webhooks are not checked: %.200v", err)
	}
	p.kept, p.replaced = append(p.kept, report.Kept...), append(p.replaced, report.Replaced...)
	p.notes, p.toDecide = append(p.notes, report.Decisions...), append(p.toDecide, report.Blockers...)
}

func (p *plan) addFiles() {
	add(&p.kept, "the settings from %s, into %s",
		strings.Join(append([]string{p.K3s.Path}, p.ConfigFiles...), ", "), config.DefaultConfigFile)
	if names := slices.Sorted(maps.Keys(p.carried.Environment)); len(names) > 0 {
		add(&p.kept, "the service's variables %s", strings.Join(names, ", "))
	}
	if p.copiesRegistries() {
		add(&p.kept, "%s, as %s", p.carried.Registries, p.config.Node.AgentConfig.PrivateRegistry)
	}
	if settings, err := registries.Read(p.carried.Registries); err != nil {
		add(&p.toDecide, "%v", err)
	} else {
		p.notes = append(p.notes, settings.NotDone...)
	}
	for _, path := range p.ownRegistryFiles() {
		add(&p.notes, "%s is not carried over: write its mirrors and certificates into registries.yaml", path)
	}
	for _, f := range p.folders() {
		names, err := p.filesIn(f)
		if err != nil {
			add(&p.toDecide, "%v", err)
		}
		for _, name := range names {
			if info, err := os.Lstat(p.DataDir.Join(f.dir, name)); err == nil {
				p.addCopy(filepath.Join(p.KnarrDataDir, f.dir, name), info.Size())
			}
			if f.dir == containerdFolder {
				p.toDecide = append(p.toDecide, linesForK3s(p.DataDir.Join(f.dir, name), p.DataDir)...)
			}
		}
		if len(names) > 0 {
			add(&p.kept, "%s, into %s: %s", f.what, filepath.Join(p.KnarrDataDir, f.dir), args.FirstOf(names, 5))
		}
	}
}

func (p *plan) addCopy(path string, bytes int64) {
	if !atomicfile.Exists(path) {
		p.bytes += bytes
	}
}

func (p *plan) addNode() {
	if p.config.Control.DisableAgent {
		return
	}
	add(&p.kept, "the node name %s, and its password", p.nodeName())
	for _, root := range p.volumeRoots() {
		add(&p.kept, "the volumes in %s (%d), which stay there", root, len(volume.Directories(root)))
	}
	if store, found := p.imageStore(); found {
		if err := checkStoreIsEmpty(p.config.Node.Containerd.Root); err != nil && !p.ImagesBegun {
			add(&p.toDecide, "%v", err)
		}
		began := time.Now()
		size := store.size()
		// Once k3s has stopped, the store is compared with its copy.
		p.outage += 2 * time.Since(began)
		add(&p.kept, "the images on this node, as a copy of %s", host.FormatSize(size))
		store.root = atomicfile.RealPath(p.config.Node.Containerd.Root)
		p.bytes += max(size-store.size(), 0)
	}
}

func (p *plan) addService() {
	add(&p.replaced, "the service %s, by knarr's. It is disabled, and stays for a rollback", p.K3s.Name)
	if links := p.K3s.Links(p.toolDirs()...); len(links) > 0 && !p.variables.SkipLinks {
		add(&p.replaced, "%s, by links to knarr", strings.Join(slices.Sorted(maps.Keys(links)), ", "))
	}
	if scripts := p.K3s.Scripts(p.toolDirs()...); len(scripts) > 0 {
		add(&p.replaced, "%s, by scripts that refuse to run, as they would destroy volumes and pods",
			strings.Join(scripts, ", "))
	}
	for _, hook := range p.K3s.Hooks {
		add(&p.leftOut, "%s: if it is still needed, add it with systemctl edit", hook)
	}
	if p.DataDir != "/var/lib/rancher/k3s" && p.KnarrDataDir == config.DefaultDataDir {
		add(&p.notes, "k3s's data is in %s, and knarr's goes to %s unless you give --data-dir", p.DataDir, p.KnarrDataDir)
	}
}

func (p *plan) checkHost(ctx context.Context) {
	if len(p.carried.Decisions) > 0 {
		return
	}
	if err := p.tryConfig(ctx); err != nil {
		add(&p.toDecide, "%v", err)
	}
	own := installed.Host{Role: p.Role, Config: p.config}
	own.FindSettings()
	for _, f := range doctor.Examine(ctx, own) {
		// The installer adds missing programs.
		if f.Level == status.Failure && f.Topic != doctor.ProgramsTopic && !install.CuredByMigration(f) {
			add(&p.toDecide, "%s", strings.TrimSuffix(f.Detail+": "+f.Next, ": "))
		}
	}
}

func (p *plan) tryConfig(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "knarr-migrate-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "config.yaml")
	if err := atomicfile.Write(file, p.carried.Content, 0o600); err != nil {
		return err
	}
	return p.checkConfig(ctx, file)
}

func (p *plan) print(found *k3sdata.Cluster) {
	free, total, _ := host.DiskSpace(p.KnarrDataDir)
	// With less than a twentieth free, the kubelet evicts pods.
	if lacking := p.bytes + total/20 - free; lacking > 0 {
		add(&p.toDecide, "%s has too little room for the copy and the 5%% that the kubelet keeps free: "+
			"free %s, or give another --data-dir", p.KnarrDataDir, host.FormatSize(lacking))
	}
	p.section("Carried over:", p.kept)
	p.section("Replaced:", p.replaced)
	p.section("Left out:", p.leftOut)
	p.section("To know:", p.notes)
	p.section("Order:", p.order(found))
	p.say("\nDisk space: %s in %s, which has %s free.", host.FormatSize(p.bytes), p.KnarrDataDir, host.FormatSize(free))
	away := "the API is away"
	if p.Role == options.Agent {
		away = "this node is away"
	}
	p.say("Outage: %s for about %.0f s, and up to 30 s more if pods are slow to end. Its pods restart once.",
		away, p.outage.Seconds())
	p.section("To decide:", p.toDecide)
	p.say("")
}

func (p *plan) order(found *k3sdata.Cluster) (lines []string) {
	if found == nil {
		return []string{"the servers go first: k3s runs on here until " + p.config.Node.ServerAddress + " is knarr's"}
	}
	if all := p.Servers.Addresses; len(all) > 1 {
		add(&lines, "run knarr migrate on %s, which copies the datastore, and leave it running when it waits", all[0])
		add(&lines, "then on %s. k3s stops on these in turn, and last on %s; "+
			"the API is away from when half of them have stopped", strings.Join(all[1:], ", then on "), all[0])
	}
	var agents []string
	for _, node := range found.Nodes {
		if !node.Server {
			agents = append(agents, node.Name)
		}
	}
	if len(agents) > 0 && len(lines) == 0 {
		add(&lines, "this server goes first")
	}
	if len(agents) > 0 {
		add(&lines, "then run knarr migrate on each agent, in any order: %s", args.FirstOf(agents, 20))
	}
	return lines
}
