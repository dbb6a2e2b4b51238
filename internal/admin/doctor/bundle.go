package doctor

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"knarr/internal/admin/installed"
	"knarr/internal/admin/status"
	"knarr/internal/base/atomicfile"
	"knarr/internal/options"
	"knarr/internal/protocol/token"
	"knarr/internal/release"
)

// WriteBundle saves what a bug report needs. It takes no key, kubeconfig, manifest
// or object's content, and masks the secrets that logs and messages may quote.
func WriteBundle(ctx context.Context, path string, h installed.Host, findings status.Findings) error {
	files := map[string]string{
		"doctor.json": toJSON(findings), "status.json": toJSON(status.Take(ctx, h)), "config.json": toJSON(h.Report),
		"mounts.txt": read("/proc/self/mountinfo"), "memory.txt": read("/proc/meminfo"),
		"os.txt": read("/etc/os-release") + read("/proc/version"),
	}
	commands := map[string][]string{
		"addresses.txt": {"ip", "-d", "address"}, "routes.txt": {"ip", "route", "show", "table", "all"},
		"nftables.txt": {"nft", "list", "ruleset"}, "iptables.txt": {"iptables-save"}, "disks.txt": {"df", "-hl"},
		"containers.txt": {release.Self, "crictl", "ps", "--all"},
	}
	if h.Role == options.Server {
		for _, kind := range []string{"nodes", "pods", "addons", "events"} {
			commands[kind+".txt"] = []string{
				release.Self, "kubectl", "--kubeconfig", h.Config.Control.Runtime.KubeConfigAdmin,
				"--request-timeout=10s", "get", kind, "-A", "-o", "wide",
			}
		}
	}
	for name, command := range commands {
		// A failure's output says as much as a success's.
		files[name], _ = ask(ctx, command[0], command[1:]...)
	}
	if h.HasService() {
		files["knarr.log"] = strings.Join(h.Service.Manager().Log(ctx, time.Time{}), "\n")
	}

	var content bytes.Buffer
	compressor := gzip.NewWriter(&content)
	archive, known := tar.NewWriter(compressor), secrets(h)
	var err error
	for _, name := range slices.Sorted(maps.Keys(files)) {
		text := mask(files[name], known)
		headerErr := archive.WriteHeader(&tar.Header{
			Name: "knarr-bundle/" + name, Mode: 0o600, Size: int64(len(text)), ModTime: time.Now(),
		})
		_, writeErr := archive.Write([]byte(text))
		err = errors.Join(err, headerErr, writeErr)
	}
	if err := errors.Join(err, archive.Close(), compressor.Close()); err != nil {
		return err
	}
	return atomicfile.Write(path, content.Bytes(), 0o600)
}

func toJSON[T status.Findings | status.Report | *options.Report](value T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	// A secret must stay as it is spelt, to be found.
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // these are plain data
	return text.String()
}

func secrets(h installed.Host) []string {
	control, node := h.Config.Control, h.Config.Node
	var all []string
	for _, text := range []string{
		control.Token, control.AgentToken, node.Token, h.Settings.IPSECPSK,
		read(control.Runtime.TokenFile), read(control.Runtime.AgentTokenFile),
		read(control.Runtime.IPSECKey), read(filepath.Join(node.AgentConfig.NodeConfigPath, "password")),
		control.Snapshots.S3.SecretKey, control.Snapshots.S3.SessionToken,
	} {
		if parsed, err := token.Parse(strings.TrimSpace(text)); err == nil {
			text = parsed.Secret
		}
		text = strings.TrimSpace(text)
		if text != "" {
			all = append(all, text)
		}
	}
	return all
}

// secretShapes keep their first group.
var secretShapes = regexp.MustCompile(`(://)[^/\s]*@|(K10)[[:xdigit:]]{64}::\S+|\b[a-z0-9]{6}\.[a-z0-9]{16}\b|` +
	`(?i:(bearer |(?:password|passwd|token|secret|api[-_]?key)\\?"?(?:=|: ?)\\?"?))[^\s"\\]+|` +
	`(eyJ)[\w-]+\.[\w-]+\.[\w-]+|(?s:(PRIVATE KEY-----).*?-----END)`)

func mask(text string, known []string) string {
	for _, secret := range known {
		text = strings.ReplaceAll(text, secret, "********")
	}
	return secretShapes.ReplaceAllString(text, "$1$2$3$4$5********")
}
