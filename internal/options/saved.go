package options

import (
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
	// Dropped names the options that were saved before and are not any more.
	Dropped  []string
	Warnings []string
}

// values are options' texts by name.
type values map[string][]string

// identityOptions outlast new arguments: losing one would make another node or cluster.
func identityOptions() []string {
	return []string{
		"server", tokenOption, tokenFileOption, agentTokenOption, agentTokenFileOption, dataDirOption,
		rootlessOption, "node-name", "with-node-id", "cluster-cidr", "service-cidr",
		"datastore-endpoint", "datastore-cafile", "datastore-certfile", "datastore-keyfile",
	}
}

// Save works out what a service will run with. Arguments replace those saved
// earlier, variables replace single options, and with neither all is kept. It
// writes nothing. configFile is the one that the service has so far, if any.
func Save(role Role, arguments []string, configFile string) (*Saved, error) {
	p := parseArguments(role, arguments)
	if p.wantsHelp {
		return nil, fmt.Errorf("the flags are those of the role: see `knarr %s --help`", role)
	}
	flags := p.flags
	if configFile != "" && !slices.ContainsFunc(flags, func(f givenFlag) bool { return f.name == configOption || f.name == "c" }) {
		flags = slices.Concat([]givenFlag{{configOption, configFile}}, flags)
	}
	finder := newLoader(role, nil)
	finder.chooseConfigFile(finder.option(configOption), flags)
	saved := &Saved{ConfigFile: finder.configFile, DropIn: filepath.Join(finder.configFile+".d", savedDropIn)}

	earlier := newLoader(role, nil)
	if err := earlier.readFile(saved.DropIn); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	before := earlier.texts(func(origin) bool { return true })
	l := newLoader(role, slices.Concat(p.problems, earlier.problems))
	l.replaced = saved.DropIn
	l.load(slices.Concat(l.keep(before, p.flags), flags))
	if err := l.problems.err(); err != nil {
		return nil, err
	}
	for _, warning := range l.warnings {
		saved.Warnings = append(saved.Warnings, warning.String())
	}
	after := l.texts(func(at origin) bool { return at.line == 0 })
	saved.Config = l.Config
	saved.Dropped = slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(name string) bool { return after[name] != nil })
	var err error
	if !maps.EqualFunc(before, after, slices.Equal) {
		saved.Content, err = l.render(after)
	}
	return saved, err
}

// keep returns those of the earlier values that still apply.
func (l *loader) keep(before values, flags []givenFlag) []givenFlag {
	renewed := func(name string) bool {
		opt := l.option(name)
		return opt != nil && (slices.ContainsFunc(flags, func(f givenFlag) bool { return opt.hasName(f.name) }) ||
			slices.ContainsFunc(opt.variables(), func(variable string) bool { return opt.commonEnv == "" && strings.TrimSpace(os.Getenv(variable)) != "" }))
	}
	// --rootless says which installation is meant, and is given at each upgrade.
	replacing := slices.ContainsFunc(flags, func(f givenFlag) bool { return f.name != rootlessOption })
	var kept []givenFlag
	for _, name := range slices.Sorted(maps.Keys(before)) {
		// A secret and its file stand for each other.
		plain := strings.TrimSuffix(name, "-file")
		if renewed(plain) || renewed(plain+"-file") || replacing && !slices.Contains(identityOptions(), name) {
			continue
		}
		for _, text := range before[name] {
			kept = append(kept, givenFlag{name, text})
		}
	}
	return kept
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
	root := &yaml.Node{Kind: yaml.MappingNode, HeadComment: "The installer's arguments. It replaces them when it is run with others."}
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
