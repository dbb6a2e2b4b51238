package flannel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"knarr/internal/host"
	"knarr/internal/host/datadir"
	"knarr/internal/protocol/attach"
	"knarr/pkg/daemons/config"
)

const (
	// ConfListName is the file that knarr writes in the CNI configuration directory.
	ConfListName = "10-flannel.conflist"
	// defaultConfList has the form that users of flannel's own CNI plugin know.
	defaultConfList = `{"name": "cbr0", "cniVersion": "1.0.0", "plugins": [
		{"type": "flannel", "delegate": {"hairpinMode": true, "forceAddress": true, "isDefaultGateway": true}},
		{"type": "portmap", "capabilities": {"portMappings": true}},
		{"type": "bandwidth", "capabilities": {"bandwidth": true}}]}`
)

// confList is a CNI configuration list as it is written.
type confList object

// cniTemplate is a list whose flannel entry still lacks the node's subnets.
type cniTemplate struct {
	file    jsonFile
	top     object
	plugins []object
	known   []pluginConf
}

// pluginConf is what knarr reads of an entry.
type pluginConf struct {
	Type     string
	Delegate object
	IPAM     object
}

func readCNITemplate(node *config.Node) (t cniTemplate, err error) {
	t.file = jsonFile{text: []byte(defaultConfList)}
	if node.FlannelCNIConf != "" {
		t.file, err = readJSONFile("flannel-cni-conf", node.FlannelCNIConf)
		if err != nil {
			return t, err
		}
	}
	var whole struct{ Plugins []object }
	var typed struct {
		Name, CNIVersion string
		Plugins          []pluginConf
	}
	if err := cmp.Or(decodeFile(t.file, &t.top), decodeFile(t.file, &whole), decodeFile(t.file, &typed)); err != nil {
		return t, err
	}
	if typed.Name == "" || typed.CNIVersion == "" || len(typed.Plugins) == 0 {
		return t, t.file.errorAt(0, "a CNI configuration list needs name, cniVersion and plugins")
	}
	for i, plugin := range typed.Plugins {
		if plugin.Type == "" {
			return t, t.file.errorAbout("plugins", fmt.Sprintf("plugin %d has no type", i+1))
		}
		for key, fixed := range map[string]string{"type": "bridge", "bridge": bridgeName} {
			value, set := plugin.Delegate[key]
			if set && plugin.Type == "flannel" && string(value) != string(encode(fixed)) {
				return t, t.file.errorAbout("delegate",
					fmt.Sprintf("the delegate's %s can only be %q: remove it", key, fixed))
			}
		}
	}
	t.plugins, t.known = whole.Plugins, typed.Plugins
	return t, nil
}

// checkPlugins fails for a plugin that would be found missing at each pod's start.
func (t cniTemplate) checkPlugins(binDir string) error {
	for _, plugin := range t.known {
		if _, err := os.Stat(filepath.Join(binDir, plugin.Type)); err != nil && plugin.Type != "flannel" {
			return t.file.errorAbout(plugin.Type,
				fmt.Sprintf("the CNI plugin %q is not in %s: put it there", plugin.Type, binDir))
		}
	}
	return nil
}

// expand does at once what flannel's CNI plugin would do for each pod.
func (t cniTemplate) expand(cluster, own []netip.Prefix, mtu int, filter host.PacketFilter) confList {
	plugins := slices.Clone(t.plugins)
	for i, plugin := range t.known {
		var defaults object
		switch plugin.Type {
		case "flannel":
			defaults = object{
				"type": encode("bridge"), "bridge": encode(bridgeName), "isGateway": encode(true), "mtu": encode(mtu),
				"ipam": encode(addressConf(cluster, own, plugin.IPAM)),
			}
			plugins[i] = plugin.Delegate
		case "portmap":
			defaults = object{"backend": encode(string(filter))}
		default:
			continue
		}
		maps.Copy(defaults, plugins[i])
		plugins[i] = defaults
	}
	list := maps.Clone(t.top)
	list["plugins"] = encode(plugins)
	return confList(list)
}

// setSecondary adds or removes the plugin of secondary networks, and reports whether that has changed the list.
func (l confList) setSecondary(wanted bool) (changed bool) {
	var plugins []object
	isSecondary := func(plugin object) bool { return string(plugin["type"]) == string(encode(attach.Plugin)) }
	if json.Unmarshal(l["plugins"], &plugins) != nil || slices.ContainsFunc(plugins, isSecondary) == wanted {
		return false
	}
	plugins = slices.DeleteFunc(plugins, isSecondary)
	if wanted {
		plugins = append(plugins, object{
			"type": encode(attach.Plugin), "capabilities": encode(object{attach.AnnotationsCapability: encode(true)}),
		})
	}
	l["plugins"] = encode(plugins)
	return true
}

func addressConf(cluster, own []netip.Prefix, given object) object {
	// Under /run, the addresses of pods that a reboot ended are free again.
	conf := object{"type": encode("host-local"), "dataDir": encode(filepath.Join(datadir.RunDir, "cni"))}
	maps.Copy(conf, given)
	var routes, ranges []json.RawMessage
	// The plugin reports routes that are no list.
	if user, set := given["routes"]; set && json.Unmarshal(user, &routes) != nil {
		routes = []json.RawMessage{user}
	}
	for i, subnet := range own {
		routes = append(routes, encode(object{"dst": encode(cluster[i].String())}))
		ranges = append(ranges, encode([]object{{"subnet": encode(subnet.String())}}))
	}
	conf["routes"], conf["ranges"] = encode(routes), encode(ranges)
	return conf
}

// encode cannot fail for these types, whose raw parts have been parsed.
func encode[T string | bool | int | object | []object | []json.RawMessage](value T) json.RawMessage {
	text, _ := json.Marshal(value)
	return text
}
