package containerd

import (
	"os/exec"
	"path/filepath"
)

const runcShim = "io.containerd.runc.v2"

// extraRuntime has the field names that k3s's templates use.
type extraRuntime struct{ RuntimeType, BinaryName string }

// findRuntimes returns, by handler, those that the host has beside runc.
func findRuntimes() map[string]extraRuntime {
	found := map[string]extraRuntime{}
	for handler, program := range map[string]string{
		"crun":                "crun",
		"nvidia":              "nvidia-container-runtime",
		"nvidia-cdi":          "nvidia-container-runtime.cdi",
		"nvidia-experimental": "nvidia-container-runtime-experimental",
	} {
		if path := findProgram(program); path != "" {
			found[handler] = extraRuntime{runcShim, path}
		}
	}
	for _, handler := range []string{"lunatic", "slight", "spin", "wasmedge", "wasmer", "wasmtime", "wws"} {
		for _, version := range []string{"v1", "v2"} {
			if path := findProgram("containerd-shim-" + handler + "-" + version); path != "" {
				found[handler] = extraRuntime{"io.containerd." + handler + "." + version, path}
			}
		}
	}
	return found
}

// findProgram also looks where the NVIDIA and KWasm operators install theirs.
func findProgram(name string) string {
	for _, dir := range []string{
		"/usr/local/nvidia/toolkit", "/opt/kwasm/bin", "", "/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin",
	} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	return ""
}
