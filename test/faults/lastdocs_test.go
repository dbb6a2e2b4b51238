//go:build faults

package faults

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"knarr/test/lab"
)

// oldDocs tries the last release's manual on a host that has today's binary.
type oldDocs struct {
	t      *testing.T
	source string
	host   *lab.Host
}

func TestDocsOfTheLastRelease(t *testing.T) {
	network := lab.New(t)
	d := oldDocs{t: t, source: t.TempDir(), host: network.Host("server")}
	unpack := exec.Command("scripts/last-release.sh", "--source", d.source)
	unpack.Dir = filepath.Join("..", "..")
	if output, err := unpack.CombinedOutput(); err != nil {
		t.Fatalf("unpack the last release: %v\n%s", err, output)
	}

	d.checkOptions()
	manifests := d.placeSamples()
	d.host.StartServer("--enable-pprof").WaitReady()
	d.applySamples(manifests)
	d.runCommands()

	// Only an agent has a tunnel to count.
	network.Host("agent").Join(d.host).WaitReady()
	for _, name := range d.find("metrics", "`(knarr_\\w+)`") {
		// The first scheduled snapshot is hours away.
		if !strings.Contains(name, "snapshot") {
			lab.AwaitOutput(t, d.host, "for path in '' /api/v1/nodes/agent/proxy; do "+
				"knarr kubectl get --raw $path/metrics; done | grep ^knarr_", name)
		}
	}
	awaitHealthy(t, d.host)
}

// find returns the first group of each match in the pages that a glob names. There must be one.
func (d oldDocs) find(pages, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(d.source, "docs", pages+".md"))
	must(d.t, err)
	var found []string
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(d.t, err)
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
			found = append(found, match[1])
		}
	}
	if len(found) == 0 {
		d.t.Fatalf("docs/%s.md of the last release has nothing like %s", pages, pattern)
	}
	return found
}

// blocks returns the fenced blocks in a language, without the indentation that they have in a list.
func (d oldDocs) blocks(pages, language string) []string {
	blocks := d.find(pages, "(?ms)^ *```"+language+"\n(.*?)^ *```")
	for i, block := range blocks {
		indent := strings.TrimSuffix(block, strings.TrimLeft(block, " "))
		blocks[i] = strings.ReplaceAll(block[len(indent):], "\n"+indent, "\n")
	}
	return blocks
}

// run goes on after a failure, so that one run lists every break.
func (d oldDocs) run(command string) string {
	d.t.Helper()
	d.t.Log(command)
	result := d.host.TryRun("sh", "-c", "cd /root && "+command)
	if result.Err != nil {
		d.t.Error(result.Err)
	}
	return result.Stdout
}

func (d oldDocs) checkOptions() {
	words := regexp.MustCompile(`[\w-]+`)
	help := words.FindAllString(d.run("knarr server --help && knarr agent --help"), -1)
	for _, row := range d.find("configuration", "(?m)^(\\| `-.*)$") {
		for _, name := range regexp.MustCompile("`(-[\\w-]+|[A-Z0-9]+_\\w+)`").FindAllStringSubmatch(row, -1) {
			switch {
			case slices.Contains(help, name[1]):
			case strings.HasPrefix(name[1], "-"):
				d.t.Errorf("the help no longer has %s", name[1])
			default:
				// A variable that knarr reads is named as a value's origin, or in an error.
				d.run("for role in '' --agent; do " + name[1] + "=x knarr config show $role; done 2>&1 | grep -w " + name[1])
			}
		}
	}
	// These would join or make other clusters, so they are only checked.
	fill := strings.NewReplacer("knarr server", "knarr config check", "knarr agent", "knarr config check --agent")
	for _, command := range d.find("*", `(?m)^(knarr (?:server|agent) .*)$`) {
		d.run(fill.Replace(command))
	}
}

// placeSamples checks each sample file. It puts those that name their path there, and returns the manifests.
func (d oldDocs) placeSamples() (manifests []string) {
	for _, sample := range d.blocks("*", "(?:yaml|toml)") {
		first, _, _ := strings.Cut(sample, "\n")
		path, named := strings.CutPrefix(first, "# ")
		switch {
		case named:
			dir := map[string]string{
				".patch": lab.ManifestsDir, ".toml": lab.DataDir + "/agent/etc/containerd", ".yaml": "/etc/rancher/knarr",
			}[filepath.Ext(path)]
			d.host.WriteFile(filepath.Join(dir, path), sample)
		case strings.HasPrefix(first, "apiVersion:"):
			manifests = append(manifests, sample)
		case first == "metadata:":
			manifests = append(manifests, "apiVersion: v1\nkind: ConfigMap\n"+sample+"  name: fragment\n")
		case first == "mirrors:":
			for _, ca := range d.find("registries", `ca_file: ([^\s}]+)`) {
				d.host.Run("cp", "/etc/ssl/certs/ca-certificates.crt", ca)
			}
			d.host.WriteFile("/root/registries.yaml", sample)
			d.run("knarr config check --private-registry registries.yaml")
		default:
			d.host.WriteFile("/root/config.yaml", sample)
			d.run("knarr config check --config config.yaml")
		}
	}
	d.run("knarr config check")
	return manifests
}

func (d oldDocs) applySamples(manifests []string) {
	lab.AwaitOutput(d.t, d.host, "knarr kubectl get helmcharts,helmchartconfigs -A", "No resources")
	for _, manifest := range manifests {
		d.host.WriteFile("/root/sample.yaml", manifest)
		d.run("knarr addon check sample.yaml && knarr kubectl apply --dry-run=server -f sample.yaml")
	}

	// A static chart stands in for the repository in the sample.
	name, version := d.find("helm", `(?m)^  chart: (.*)`)[0], d.find("helm", `(?m)^  version: (.*)`)[0]
	d.host.WriteFile(lab.DataDir+"/server/static/charts/"+name+"-"+version+".tgz", string(packProbeChart(d.t, name, version)))
	d.host.WriteFile("/root/app.yaml", strings.Join(d.blocks("helm", "yaml"), "---\n"))
}

func (d oldDocs) runCommands() {
	// What needs other hosts or a stopped server is left out.
	elsewhere := regexp.MustCompile(`^(knarr (server|agent|snapshot restore)|go tool)`)
	// Each command gets all its optional parts, and what it deletes is what an earlier one has made.
	fill := strings.NewReplacer("[", "", "]", "", "sudo ", "", "kubectl get addon", "knarr kubectl get addon",
		"NAME...", "$(ls "+lab.DataDir+"/server/db/snapshots)", "NAME", "mine",
		"ID", "$(knarr token list | awk 'NR == 2 {print $1}')")
	for _, page := range []string{"addons", "helm", "agents", "backup", "performance", "security"} {
		for command := range strings.Lines(strings.Join(d.blocks(page, "sh"), "")) {
			if !elsewhere.MatchString(command) {
				d.run(fill.Replace(strings.TrimSpace(command)))
			}
		}
	}
	for _, command := range d.find("troubleshooting", "(?m)^\\|.*?`(knarr .*?)`") {
		d.run(command)
	}
	replicas := d.find("addons", `replicas: (\d+)`)[0]
	lab.AwaitOutput(d.t, d.host, "knarr kubectl get -n kube-system deployment coredns", replicas+"/"+replicas)
}
