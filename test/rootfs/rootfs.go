// Package rootfs gathers the files of test images from Debian's programs.
package rootfs

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/base/oci"
)

// Tree is an image's files by absolute path. A later file replaces an earlier one.
type Tree map[string]oci.File

// Busybox is the machine's busybox with its applets, and the least that a shell expects around it.
func Busybox() (Tree, error) {
	const cure = "install the busybox package (not busybox-static, which cannot look up names)"
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, cure)
	}
	applets, err := exec.Command(busybox, "--list").Output()
	if err != nil {
		return nil, fmt.Errorf("list the applets of %s: %w", busybox, err)
	}
	tree := Tree{"/tmp": {Mode: fs.ModeDir | fs.ModeSticky | 0o777}}
	for applet := range strings.FieldsSeq(string(applets)) {
		tree.Link("/bin/"+applet, "busybox")
	}
	tree.Text("/etc/passwd", "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
	tree.Text("/etc/group", "root:x:0:\nnogroup:x:65534:\n")
	tree.Text("/etc/nsswitch.conf", "hosts: files dns\n")
	if err := tree.Program("/bin/busybox", busybox, ""); err != nil {
		return nil, fmt.Errorf("%w: %s", err, cure)
	}
	return tree, nil
}

// Text adds a plain file.
func (t Tree) Text(path, content string) { t[path] = oci.File{Content: []byte(content)} }

// Script adds an executable file.
func (t Tree) Script(path, content string) {
	t[path] = oci.File{Mode: 0o755, Content: []byte(content)}
}

// Link adds a symbolic link.
func (t Tree) Link(path, target string) { t[path] = oci.File{Link: target} }

// Copy adds a file of the machine, as an executable.
func (t Tree) Copy(path, source string) { t[path] = oci.File{Mode: 0o755, Source: source} }

// Program adds a dynamically linked program and its libraries. These come from
// the packages in the directory unpacked, if it has them, or else from the machine.
func (t Tree) Program(path, source, unpacked string) error {
	ldd := exec.Command("ldd", source)
	if unpacked != "" {
		dirs, _ := filepath.Glob(unpacked + "/lib/*-linux-gnu")
		more, _ := filepath.Glob(unpacked + "/usr/lib/*-linux-gnu")
		ldd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+strings.Join(append(dirs, more...), ":"))
	}
	libraries, err := ldd.CombinedOutput()
	if err != nil || strings.Contains(string(libraries), "not found") {
		return fmt.Errorf("the libraries of %s cannot be found:\n%s", source, libraries)
	}
	t.Copy(path, source)
	for library := range strings.FieldsSeq(string(libraries)) {
		if !filepath.IsAbs(library) {
			continue
		}
		t.Copy(strings.TrimPrefix(library, unpacked), library)
		// Before version 2.34, glibc loads these to look up a name.
		for _, plugin := range []string{"libnss_dns.so.2", "libnss_files.so.2"} {
			plugin = filepath.Join(filepath.Dir(library), plugin)
			if _, err := os.Stat(plugin); err == nil && filepath.Base(library) == "libc.so.6" {
				t.Copy(plugin, plugin)
			}
		}
	}
	return nil
}

// Files lists the tree for package oci.
func (t Tree) Files() (files []oci.File) {
	for _, path := range slices.Sorted(maps.Keys(t)) {
		file := t[path]
		file.Path = path
		files = append(files, file)
	}
	return files
}
