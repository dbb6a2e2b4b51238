package compose

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/consts"
	"github.com/compose-spec/compose-go/v2/override"
	"github.com/compose-spec/compose-go/v2/types"
)

// A project is the merged files, with only the services that are to run.
type project struct {
	model
	top      *entry
	settings topSettings
	name     string
	// services are in the order of their names.
	services []*service
}

type service struct {
	types.ServiceConfig
	entry *entry
	// needs are the services that it starts after.
	needs []dependency
	// runsOnce says that it is expected to end.
	runsOnce bool
	pod      *pod
}

func (p *project) service(name string) *service {
	i := slices.IndexFunc(p.services, func(s *service) bool { return s.Name == name })
	if i < 0 {
		return nil
	}
	return p.services[i]
}

func (r *reader) readProject() *project {
	start := Position{File: r.Paths[0]}
	s := r.newScope(start, r.folder, nil, map[string]string{"PWD": r.absolute})
	if s.variables[consts.ComposeFilePath] != "" {
		r.faults.add(Position{File: s.path(".env")}, "%s is not read: remove it, and name the other files under include",
			consts.ComposeFilePath)
	}
	p := &project{name: cmp.Or(s.variables[consts.ComposeProjectName], r.declaredName(s), r.Name)}
	s.variables[consts.ComposeProjectName] = p.name
	p.model = r.readModel(start, r.Paths, s, 0)
	p.top = p.model[entryKey{}]
	if p.top == nil || r.stopped != nil {
		return p
	}
	r.use(p.top, &p.settings)
	names := p.names(services)
	if len(names) > maxServices {
		r.stop(p.model[entryKey{services, names[maxServices]}].at(""),
			"there are more than the limit of %d services: split the project", maxServices)
		return p
	}
	profiles := strings.FieldsFunc(s.variables[consts.ComposeProfiles], func(c rune) bool { return c == ',' || c == ' ' })
	for _, name := range names {
		found := &service{entry: p.model[entryKey{services, name}]}
		// check has decoded each file's own list already.
		_ = decode(found.entry.fields["profiles"], &found.Profiles)
		if found.HasProfile(profiles) {
			r.useService(p, found)
			found.Name, p.services = name, append(p.services, found)
		}
	}
	if len(names) > 0 && len(p.services) == 0 {
		r.faults.add(start, "every service has a profile that is off: set %s in .env", consts.ComposeProfiles)
	}
	return p
}

// declaredName is read ahead of the rest, which may use it as a variable.
func (r *reader) declaredName(s scope) (name string) {
	for _, path := range r.Paths {
		for _, parsed := range r.documents(Position{File: path}, path) {
			for _, p := range (document{r, parsed, path, s}).pairs(parsed.Root, 0) {
				if p.key == "name" && p.value.ShortTag() != "!!null" {
					// A fault shows when the key is read again.
					name, _ = r.substitute(p.at, p.value.Value, s.variables)
				}
			}
		}
	}
	return name
}

// useService also reports the faults of what the service refers to. Those of unused entries do not count.
func (r *reader) useService(p *project, s *service) {
	if dropRepeats(s.entry.fields) != nil {
		s.entry.refuse("", "a mount, port or device has no target, or a list has a number where text belongs")
	}
	r.use(s.entry, &s.ServiceConfig)
	if len(s.Networks) == 0 && (s.NetworkMode == "" || s.NetworkMode == "bridge") {
		s.Networks = map[string]*types.ServiceNetworkConfig{"default": nil}
	}
	refer := func(at Position, to section, name string) {
		if e := p.model[entryKey{to, name}]; e != nil {
			r.faults = slices.AppendSeq(r.faults, maps.Values(e.faults))
		} else if to != networks || name != "default" {
			r.faults = append(r.faults, s.entry.fault(at, string(to), "%q is not among the top-level %s: add it", name, to))
		}
	}
	for name := range s.Networks {
		refer(s.entry.at("networks."+name), networks, name)
	}
	for _, mount := range s.Volumes {
		if mount.Type == types.VolumeTypeVolume && mount.Source != "" {
			refer(placeOf(mount.Extensions), volumes, mount.Source)
		}
	}
	for _, config := range s.Configs {
		refer(placeOf(config.Extensions), configs, config.Source)
	}
	for _, secret := range s.Secrets {
		refer(placeOf(secret.Extensions), secrets, secret.Source)
	}
}

// dropRepeats lets a later mount of a path replace an earlier one, and so on for a service's other lists.
func dropRepeats(fields map[string]any) (err error) {
	defer recoverInto(&err)
	_, err = override.EnforceUnicity(map[string]any{string(services): map[string]any{"name": fields}})
	return err
}

// use decodes an entry, whose faults now count.
func (r *reader) use(e *entry, target any) {
	if err := decode(e.fields, target); err != nil {
		e.refuse("", "%s is not valid once the files are merged", culprit(err))
	}
	r.faults = slices.AppendSeq(r.faults, maps.Values(e.faults))
}
