// Package corefile gives CoreDNS its Corefile without the keys of coredns-custom
// that would take DNS down. The Corefile in the cluster stays one that any
// CoreDNS can read, as the nodes' builds differ during an upgrade.
package corefile

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/coredns/caddy"
	clog "github.com/coredns/coredns/plugin/pkg/log"
)

// keys maps the paths of coredns-custom's files to hashes of their names and content.
type keys map[string]string

// loader is asked at CoreDNS's start, and then about twice a minute by its reload plugin.
type loader struct {
	path    string
	check   func(path, corefile string) error
	trial   *trial
	publish func(problems string)

	mu sync.Mutex
	// seen identifies the files that the fields below are about.
	seen     string
	problems string
	// held is set while an edit has broken a key that is in use.
	held  bool
	inUse []string
}

// Load implements caddy.Loader.
func (l *loader) Load(serverType string) (caddy.Input, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	content, err := os.ReadFile(l.path)
	if err != nil {
		return nil, err
	}
	custom, err := readKeys(l.customDir())
	if err != nil {
		return nil, err
	}
	corefile := string(content)
	if state := fmt.Sprint(corefile, custom); state != l.seen {
		l.seen = state
		l.choose(corefile, custom)
	}
	l.publish(l.problems)
	if l.held {
		// On an error the reload plugin keeps what runs, with the key's last good version.
		return nil, errors.New(l.problems)
	}
	rendered := []byte(l.render(corefile, l.inUse))
	return caddy.CaddyfileInput{Contents: rendered, Filepath: l.path, ServerTypeName: serverType}, nil
}

func (l *loader) customDir() string { return filepath.Join(filepath.Dir(l.path), "custom") }

func readKeys(dir string) (keys, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	found := keys{}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		// This passes over the kubelet's own directories. CoreDNS cannot import an empty file.
		if content, err := os.ReadFile(path); err == nil && len(bytes.TrimSpace(content)) > 0 {
			found[path] = fmt.Sprintf("%x", sha256.Sum256(append([]byte(path+"\n"), content...)))
		}
	}
	return found, err
}

func (l *loader) choose(corefile string, custom keys) {
	var imported []string
	for _, match := range l.importLines().FindAllStringSubmatch(corefile, -1) {
		imported = append(imported, matching(match[1], slices.Sorted(maps.Keys(custom)))...)
	}
	good, faults := l.selectWorking(corefile, imported, l.trial.begin(imported, custom))

	var problems []string
	l.held = false
	for _, path := range slices.Sorted(maps.Keys(faults)) {
		outcome := "is left out"
		if slices.Contains(l.inUse, path) {
			l.held, outcome = true, "holds up all changes"
		}
		problem := fmt.Sprintf("the key %s of coredns-custom %s: %s", filepath.Base(path), outcome,
			strings.ReplaceAll(faults[path].Error(), l.customDir()+"/", ""))
		clog.Error(problem)
		problems = append(problems, problem)
	}
	l.problems = strings.Join(problems, "\n")
	if !l.held {
		l.inUse = good
	}
}

// selectWorking takes each key that works together with the ones taken before it.
func (l *loader) selectWorking(corefile string, imported, suspects []string) (good []string, faults map[string]error) {
	faults = map[string]error{}
	var candidates []string
	for _, path := range imported {
		if slices.Contains(suspects, path) {
			faults[path] = errors.New("CoreDNS exited soon after loading it and any other new keys; " +
				"see `kubectl logs --previous` of its pod")
		} else if err := checkKey(path); err != nil {
			faults[path] = err
		} else {
			candidates = append(candidates, path)
		}
	}
	check := func(paths []string) error { return l.check(l.path, l.render(corefile, paths)) }
	// CoreDNS itself reports a fault of the Corefile's own.
	if len(candidates) == 0 || check(candidates) == nil || check(nil) != nil {
		return candidates, faults
	}
	for _, path := range candidates {
		if err := check(append(slices.Clip(good), path)); err != nil {
			faults[path] = err
		} else {
			good = append(good, path)
		}
	}
	return good, faults
}

func (l *loader) importLines() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[ \t]*import[ \t]+(` + regexp.QuoteMeta(l.customDir()) + `/\*\S*)`)
}

// render has the Corefile import only these files of coredns-custom.
func (l *loader) render(corefile string, paths []string) string {
	corefile = l.importLines().ReplaceAllStringFunc(corefile, func(line string) string {
		var imports []string
		for _, path := range matching(strings.Fields(line)[1], paths) {
			imports = append(imports, "import "+path)
		}
		return strings.Join(imports, "\n")
	})
	nodeHosts := " " + filepath.Join(filepath.Dir(l.path), "NodeHosts")
	return strings.ReplaceAll(withUnderscores(corefile), " hosts"+nodeHosts, " "+nodeHostsDirective+nodeHosts)
}

func matching(pattern string, paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		matches, _ := filepath.Match(pattern, path)
		return !matches
	})
}
