package compose

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

type entryKey struct {
	section section
	name    string
}

// A model is the entries of one or more files.
type model map[entryKey]*entry

func (r *reader) merge(base, upper model) {
	for key, e := range upper {
		if earlier := base[key]; earlier != nil && r.spend(e.at(""), valueWork*len(earlier.places)) {
			e = e.over(earlier)
		}
		base[key] = e
	}
}

func (m model) names(s section) (names []string) {
	for key := range m {
		if key.section == s {
			names = append(names, key.name)
		}
	}
	slices.Sort(names)
	return names
}

// readModel lays each file over those before it. depth counts the includes that led here.
func (r *reader) readModel(at Position, paths []string, s scope, depth int) model {
	whole := model{}
	if depth > maxNesting {
		r.stop(at, "include: the files include each other, or are nested deeper than the limit of %d", maxNesting)
		return whole
	}
	for _, path := range paths {
		for _, parsed := range r.documents(at, path) {
			d := document{r, parsed, path, s}
			own := d.entries()
			m := d.included(own[entryKey{}], depth)
			r.merge(m, own)
			for _, name := range m.names(services) {
				m[entryKey{services, name}] = r.extended(m, m[entryKey{services, name}], 0)
			}
			r.merge(whole, m)
		}
	}
	return whole
}

func (d document) entries() model {
	top := newEntry(topLevel, "", d.at(d.Root), d.scope)
	m := model{entryKey{}: top}
	var others []pair
	for _, p := range d.pairs(d.Root, 0) {
		s := section(p.key)
		if !slices.Contains([]section{services, volumes, networks, configs, secrets}, s) {
			others = append(others, p)
			continue
		}
		for _, named := range d.pairs(p.value, 0) {
			e := newEntry(s, named.key, named.at, d.scope)
			if strings.HasPrefix(named.value.Tag, "!") && !strings.HasPrefix(named.value.Tag, "!!") {
				e.refuse("", "knarr takes !reset and !override only on the keys below this one")
			} else {
				d.fill(e, d.pairs(named.value, 0))
			}
			d.check(e)
			m[entryKey{s, e.name}] = e
		}
		if p.value.Tag == "!reset" || p.value.Tag == "!override" {
			d.stop(p.at, "%s: knarr takes !reset and !override only on the keys of its entries", p.key)
		}
	}
	d.fill(top, others)
	d.check(top)
	return m
}

// included returns the entries of the projects that a document includes.
func (d document) included(top *entry, depth int) model {
	m := model{}
	items, _ := top.fields["include"].([]any)
	delete(top.fields, "include")
	for _, item := range items {
		var include types.IncludeConfig
		at := top.at("include")
		if decode(item, &include) != nil || len(include.Path) == 0 {
			d.stop(at, "include: each entry needs a path")
			break
		}
		paths, envFiles := d.localPaths(at, d.scope, include.Path), d.localPaths(at, d.scope, include.EnvFile)
		if d.stopped != nil {
			break
		}
		dir := filepath.Dir(paths[0])
		if include.ProjectDirectory != "" {
			dir = d.scope.path(include.ProjectDirectory)
		}
		other := d.readModel(at, paths, d.newScope(at, dir, envFiles, d.scope.variables), depth+1)
		if otherTop := other[entryKey{}]; otherTop != nil {
			if otherTop.fields["x-knarr"] != nil {
				otherTop.refuse("x-knarr", "an included file cannot have it: move it to the main file")
			}
			d.faults = slices.AppendSeq(d.faults, maps.Values(otherTop.faults))
			delete(other, entryKey{})
		}
		d.merge(m, other)
	}
	return m
}

func (r *reader) localPaths(at Position, s scope, paths []string) (local []string) {
	remote := regexp.MustCompile(`://|^git@|^github\.com/`)
	for _, path := range paths {
		if remote.MatchString(path) {
			r.stop(at, "this names a remote file, and knarr fetches nothing: copy the file into the project's folder")
		}
		local = append(local, s.path(path))
	}
	return local
}

// extended returns a service of m, laid over the one that it extends.
func (r *reader) extended(m model, e *entry, depth int) *entry {
	var extends types.ExtendsConfig
	if e.fields["extends"] == nil || decode(e.fields["extends"], &extends) != nil || r.stopped != nil {
		return e
	}
	at := e.at("extends")
	if depth > maxNesting {
		r.stop(at, "extends: the services extend each other, or more than the limit of %d in a row", maxNesting)
		return e
	}
	if extends.File != "" {
		path := r.localPaths(at, e.scope, []string{extends.File})[0]
		m = model{}
		for _, parsed := range r.documents(at, path) {
			r.merge(m, document{r, parsed, path, scope{filepath.Dir(path), e.scope.variables}}.entries())
		}
	}
	base := m[entryKey{services, extends.Service}]
	if base == nil {
		e.refuse("extends", "there is no service %q to extend", extends.Service)
		return e
	}
	base = r.extended(m, base, depth+1)
	if !r.spend(at, valueWork*len(base.places)) {
		return e
	}
	merged := e.over(base)
	delete(merged.fields, "extends")
	return merged
}
