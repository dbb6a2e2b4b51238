package containerd

import (
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"knarr/internal/atomicfile"
	"knarr/internal/host"
	"knarr/pkg/daemons/config"
)

// configFile is the part of containerd's configuration that knarr sets.
type configFile struct {
	Version int    `toml:"version"`
	Root    string `toml:"root"`
	State   string `toml:"state"`
	// Imports is set because the default reads the host's /etc/containerd.
	Imports         []string `toml:"imports"`
	RequiredPlugins []string `toml:"required_plugins"`
	Plugins         struct {
		GRPC    listener   `toml:"io.containerd.server.v1.grpc"`
		TTRPC   listener   `toml:"io.containerd.server.v1.ttrpc"`
		Opt     optDir     `toml:"io.containerd.internal.v1.opt"`
		Images  criImages  `toml:"io.containerd.cri.v1.images"`
		Runtime criRuntime `toml:"io.containerd.cri.v1.runtime"`
	} `toml:"plugins"`
}

type listener struct {
	Address string `toml:"address"`
}

type optDir struct {
	Path string `toml:"path"`
}

type criImages struct {
	Pinned struct {
		Sandbox string `toml:"sandbox"`
	} `toml:"pinned_images"`
	Registry struct {
		ConfigPath string `toml:"config_path"`
	} `toml:"registry"`
}

type criRuntime struct {
	RestrictOOMScoreAdj bool `toml:"restrict_oom_score_adj"`
	CNI                 struct {
		BinDirs          []string `toml:"bin_dirs"`
		ConfDir          string   `toml:"conf_dir"`
		InternalLoopback bool     `toml:"use_internal_loopback"`
	} `toml:"cni"`
	Containerd struct {
		Runtimes map[string]ociRuntime `toml:"runtimes"`
	} `toml:"containerd"`
}

type ociRuntime struct {
	Type    string `toml:"runtime_type"`
	Options struct {
		SystemdCgroup bool `toml:"SystemdCgroup"`
	} `toml:"options"`
}

func settings(node *config.Node, traits host.Traits) configFile {
	paths, agent := node.Containerd, node.AgentConfig
	file := configFile{
		Version: 4, Root: paths.Root, State: paths.State, Imports: []string{},
		RequiredPlugins: []string{"io.containerd.grpc.v1.cri"},
	}
	plugins := &file.Plugins
	plugins.GRPC.Address = paths.Address
	plugins.TTRPC.Address = paths.Address + ".ttrpc"
	plugins.Opt.Path = paths.Opt
	plugins.Images.Pinned.Sandbox = agent.PauseImage
	plugins.Images.Registry.ConfigPath = filepath.Join(filepath.Dir(paths.Config), "certs.d")

	runc := ociRuntime{Type: "io.containerd.runc.v2"}
	runc.Options.SystemdCgroup = traits.Systemd
	plugins.Runtime.Containerd.Runtimes = map[string]ociRuntime{"runc": runc}
	plugins.Runtime.RestrictOOMScoreAdj = traits.NoSysResource
	// Another network's plugins come first, and may chain to the bundled ones.
	plugins.Runtime.CNI.BinDirs = slices.Compact([]string{agent.CNIBinDir, filepath.Join(node.DataDir, "data", "cni")})
	plugins.Runtime.CNI.ConfDir = agent.CNIConfDir
	plugins.Runtime.CNI.InternalLoopback = true
	return file
}

func writeConfig(node *config.Node, traits host.Traits) error {
	content, err := toml.Marshal(settings(node, traits))
	if err != nil {
		return err
	}
	content = append([]byte("# knarr rewrites this file at each start.\n"), content...)
	if err := atomicfile.Write(node.Containerd.Config, content, 0o600); err != nil {
		return err
	}
	endpoint := "unix://" + node.AgentConfig.RuntimeSocket + "\n"
	crictl := "runtime-endpoint: " + endpoint + "image-endpoint: " + endpoint
	return atomicfile.Write(filepath.Join(node.AgentDir(), "etc", "crictl.yaml"), []byte(crictl), 0o600)
}
