package options

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"knarr/pkg/daemons/config"
)

// savedDropIn sorts after other drop-ins, as flags beat files.
const savedDropIn = "zz-install.yaml"

// Saved is a service's configuration, with the installer's arguments in a drop-in.
type Saved struct {
	Config
	ConfigFile string
	DropIn     string
	// Content is what the drop-in must become, or nil if it is to stay as it is.
	Content []byte
	// FormerDropIn is where the options were saved, if the config file has changed.
	FormerDropIn string
	// Kept names the saved options that were not given again, and Dropped what is not saved any more.
	Kept, Dropped []string
	Warnings      []string
}

// values are options' texts by name.
type values map[string][]string

// Save works out what a service will run with. A saved option stays until a flag or a
// variable replaces it, or --unset names it. It writes nothing. configFile is the one
// that the service has so far, or empty for the usual one.
func Save(role Role, arguments []string, configFile string) (*Saved, error) {
	line := parseInstallerLine(role, arguments)
	if line.wantsHelp {
		return nil, fmt.Errorf("the flags are those of the role: see `knarr %s --help`", role)
	}
	flags := line.flags
	if configFile != "" && !line.unsets(configOption) && !slices.ContainsFunc(flags, func(f givenFlag) bool { return f.name == configOption || f.name == "c" }) {
		flags = slices.Concat([]givenFlag{{configOption, configFile}}, flags)
	}
	finder := newLoader(role, nil)
	finder.chooseConfigFile(finder.option(configOption), flags)
	saved := &Saved{ConfigFile: finder.configFile, DropIn: dropInOf(finder.configFile)}

	source := saved.DropIn
	if former := dropInOf(cmp.Or(configFile, config.DefaultConfigFile)); !asksForRootless(flags) && isAnotherFile(former, saved.DropIn) {
		source, saved.FormerDropIn = former, former
	}
	before, unreadable, err := readSaved(role, source)
	if err != nil {
		return nil, err
	}
	l := newLoader(role, slices.Concat(line.problems, unreadable))
	l.replaced = saved.DropIn
	kept := maps.Clone(before)
	l.unset(kept, line.unset)
	flags = slices.Concat(l.renew(kept, flags), flags)
	saved.Kept = slices.Sorted(maps.Keys(kept))
	l.load(l.inSavedOrder(before, slices.Concat(kept.flags(), flags)))
	if l.Control.ClusterReset {
		l.fail(about("cluster-reset", l.originOf(l.option("cluster-reset")), "a service would reset the cluster at each start: stop it, and run knarr server with this flag once"))
	}
	if err := l.problems.err(); err != nil && len(kept) > 0 {
		return nil, fmt.Errorf("%w\nThese options stay from earlier installs, and %s NAME removes one: %s", err, unsetFlag, strings.Join(saved.Kept, ", "))
	} else if err != nil {
		return nil, err
	}
	for _, warning := range l.warnings {
		saved.Warnings = append(saved.Warnings, warning.String())
	}
	after := l.texts(func(at origin) bool { return at.line == 0 })
	saved.Config, saved.Dropped = l.Config, l.dropped(before, after)
	if saved.FormerDropIn == "" && maps.EqualFunc(before, after, slices.Equal) {
		return saved, nil
	}
	if info, err := os.Stat(saved.ConfigFile); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("options cannot be saved beside %s: give --config an ordinary file", saved.ConfigFile)
	}
	saved.Content, err = l.render(after)
	return saved, err
}

func dropInOf(configFile string) string { return filepath.Join(configFile+".d", savedDropIn) }

// isAnotherFile reports whether path exists and is not other under another name.
func isAnotherFile(path, other string) bool {
	info, err := os.Stat(path)
	otherInfo, absent := os.Stat(other)
	return err == nil && (absent != nil || !os.SameFile(info, otherInfo))
}

// readSaved includes the empty values, which undo what other files set.
func readSaved(role Role, dropIn string) (values, problems, error) {
	l := newLoader(role, nil)
	for _, opt := range l.table {
		// An empty key takes this entry away.
		l.given[opt] = nil
	}
	if err := l.readFile(dropIn); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	all := l.texts(func(origin) bool { return true })
	for _, opt := range l.table {
		if _, untouched := l.given[opt]; !untouched && !opt.value.shape.isList() {
			all[opt.name] = []string{""}
		}
	}
	return all, l.problems, nil
}

// texts returns values as they were written, but for paths, which a service
// would look for in another working directory.
func (l *loader) texts(from func(origin) bool) values {
	all := values{}
	for opt, entries := range l.given {
		for _, entry := range entries {
			// A variable of another program's was not meant for the service.
			if opt.name == configOption || !from(entry.at) || entry.at.source == "$"+opt.commonEnv {
				continue
			}
			if absolute, err := filepath.Abs(entry.text); err == nil && entry.text != "" && slices.Contains([]string{"FILE", "DIR"}, opt.value.placeholder) {
				entry.text = absolute
			}
			all[opt.name] = append(all[opt.name], entry.text)
		}
	}
	return all
}

func (l *loader) render(all values) ([]byte, error) {
	root := &yaml.Node{Kind: yaml.MappingNode, HeadComment: "The installer's arguments. To remove one: knarr install --unset NAME"}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		value := &yaml.Node{Kind: yaml.SequenceNode}
		for _, text := range all[name] {
			if !utf8.ValidString(text) {
				return nil, fmt.Errorf("%s is not UTF-8 text, so it cannot be saved", dashed(name))
			}
			value.Content = append(value.Content, &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text})
		}
		if l.option(name).value.shape.isList() {
			name += "+"
		} else {
			value = value.Content[0]
		}
		root.Content = append(root.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: name}, value)
	}
	return yaml.Marshal(root)
}

// Load reads the configuration that a service with this config file has. Even
// with an error, it returns the options that could be read.
func Load(role Role, configFile, dataDir string) (*Config, *Report, error) {
	var flags []givenFlag
	for name, text := range map[string]string{configOption: configFile, dataDirOption: dataDir} {
		if text != "" {
			flags = append(flags, givenFlag{name, text})
		}
	}
	l := load(role, flags, nil)
	return &l.Config, l.report(), l.problems.err()
}

// Fingerprint changes when any setting does.
func (c *Config) Fingerprint() string {
	// The structs are plain data, which is how children get them.
	text, _ := json.Marshal(c)
	return fmt.Sprintf("%x", sha256.Sum256(text))
}
