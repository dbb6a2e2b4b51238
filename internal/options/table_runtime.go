package options

import (
	"path/filepath"
	"strings"
	"unicode"

	"knarr/internal/base/imagename"
)

func runtimeOptions(t *target) table {
	node, agent := &t.Node, &t.Node.AgentConfig
	return table{
		{
			name: "container-runtime-endpoint", defaultText: "the embedded containerd",
			usage: "CRI socket of a runtime that you run yourself",
			value: one(socket(), &node.ContainerRuntimeEndpoint),
		},
		{
			name: "image-service-endpoint", defaultText: "the runtime's",
			usage: "CRI socket through which the kubelet pulls images",
			value: one(socket(), &node.ImageServiceEndpoint),
		},
		{
			name:  "docker",
			usage: "Use Docker, through the host's cri-dockerd",
			value: toggle(&node.Docker),
		},
		{
			name: "selinux", env: "SELINUX", preset: "false",
			usage: "Have containerd label containers for SELinux",
			value: inverted(&node.DisableSELinux),
		},
		{
			name:  "image-credential-provider-bin-dir",
			usage: "Directory of the kubelet's credential provider plugins",
			value: one(path("DIR"), &agent.ImageCredProvBinDir),
		},
		{
			name:  "image-credential-provider-config",
			usage: "Their configuration; they are used if it exists",
			value: one(path("FILE"), &agent.ImageCredProvConfig),
		},
		{
			name:  "default-runtime",
			usage: "Runtime for pods that have no RuntimeClass",
			value: one(matching("NAME", `[a-z0-9][-a-z0-9]*`, "a runtime's name, such as crun or nvidia"), &node.DefaultRuntime),
		},
		{
			name:  "snapshotter",
			usage: "How containerd keeps images' files; overlayfs gives way to native where it cannot work",
			value: one(enum([]string{"overlayfs", "native"}, "fuse-overlayfs", "stargz"), &agent.Snapshotter),
		},
		{
			name:  "pause-image",
			usage: "Image that holds each pod's namespaces",
			value: one(imageName(), &agent.PauseImage),
		},
		{
			name:  "private-registry",
			usage: "File of registry mirrors, passwords and certificates",
			value: one(path("FILE"), &agent.PrivateRegistry),
		},
		{
			name:  "disable-default-registry-endpoint",
			usage: "Never fall back from its mirrors to a registry itself",
			value: toggle(&node.Containerd.NoDefaultEndpoint),
		},
		{
			name: "system-default-registry", env: "SYSTEM_DEFAULT_REGISTRY", scope: serverOnly, clusterWide: true,
			usage: "Registry for Traefik's image, and for a pause or Helm job image that names none",
			value: one(registryName(), &t.Control.SystemDefaultRegistry),
		},
	}
}

func imageName() kind[string] {
	return textKind("IMAGE", func(text string) (string, error) {
		if _, err := imagename.Full(text); err != nil {
			return "", isNot(text, "an image's name")
		}
		return text, nil
	})
}

func registryName() kind[string] {
	return textKind("HOST[:PORT][/PATH]", func(text string) (string, error) {
		text = strings.TrimSuffix(text, "/")
		if name, err := imagename.Full(text + "/a/b"); err != nil || !strings.HasPrefix(name, text+"/") {
			return "", isNot(text, "a registry as it is written in images' names, with no https://")
		}
		return text, nil
	})
}

func socket() kind[string] {
	return textKind("SOCKET", func(text string) (string, error) {
		if file := strings.TrimPrefix(text, "unix://"); filepath.IsAbs(file) && !strings.ContainsFunc(file, unicode.IsControl) {
			return filepath.Clean(file), nil
		}
		return "", isNot(text, "a socket such as unix:///run/containerd/containerd.sock")
	})
}
