package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"knarr/internal/admin/service"
	"knarr/internal/base/atomicfile"
	"knarr/internal/base/shell"
	"knarr/internal/options"
)

// scripts have the names that k3s's users know.
func (i *installer) scripts() []service.File {
	script := func(given, name, command string) service.File {
		content := fmt.Sprintf("#!/bin/sh\nexec %s %s \"$@\"\n", shell.Quote(i.Service.Binary), command)
		return service.File{Path: cmp.Or(given, filepath.Join(i.toolDir, name)), Content: content, Mode: 0o755}
	}
	if i.readOnly || i.rootless {
		return nil
	}
	scripts := []service.File{
		script(i.killAllScript, "knarr-killall.sh", "killall"),
		script(i.uninstallScript, "knarr-uninstall.sh", "uninstall"),
	}
	if i.Role == options.Agent && i.uninstallScript == "" {
		scripts = append(scripts, script("", "knarr-agent-uninstall.sh", "uninstall"))
	}
	return scripts
}

// links are for the tools that the host lacks.
func (i *installer) links() []string {
	if i.readOnly || i.rootless || i.symlink == "skip" {
		return nil
	}
	var links []string
	for _, tool := range []string{"kubectl", "crictl", "ctr"} {
		path := filepath.Join(i.toolDir, tool)
		_, absent := os.Lstat(path)
		_, notOnPath := exec.LookPath(tool)
		if i.symlink == "force" || absent != nil && notOnPath != nil {
			links = append(links, path)
		}
	}
	return links
}

// writeFiles reports whether the service's files or its saved options have changed,
// and returns a function that puts the earlier ones back.
func (i *installer) writeFiles(ctx context.Context) (changed bool, undo func() error, err error) {
	files := i.unit.Files()
	if i.saved.Content != nil {
		files = append(files, service.File{Path: i.saved.DropIn, Content: string(i.saved.Content), Mode: 0o600})
	}
	var restores []func() error
	undo = func() error {
		var errs []error
		for _, restore := range restores {
			errs = append(errs, restore())
		}
		return errors.Join(append(errs, i.unit.Reload(ctx))...)
	}
	// The record comes first, so that an uninstall finds whatever follows.
	if err := i.writeRecord(); err != nil {
		return false, undo, err
	}
	for _, file := range files {
		old, err := os.ReadFile(file.Path)
		if errors.Is(err, fs.ErrNotExist) {
			restores = append(restores, func() error { return os.Remove(file.Path) })
		} else if string(old) != file.Content {
			restores = append(restores, func() error { return atomicfile.Write(file.Path, old, file.Mode) })
		}
		if err := atomicfile.Write(file.Path, []byte(file.Content), file.Mode); err != nil {
			return false, undo, err
		}
	}
	if former := i.saved.FormerDropIn; former != "" {
		old, err := os.ReadFile(former)
		if err := cmp.Or(err, os.Remove(former)); err != nil {
			return false, undo, err
		}
		restores = append(restores, func() error { return atomicfile.Write(former, old, 0o600) })
	}
	changed = len(restores) > 0
	restores = append(restores, func() error {
		i.Service, i.Version, i.Layout = i.earlier.Service, i.earlier.Version, i.earlier.Layout
		i.DataDir, i.DropIn = i.earlier.DataDir, i.earlier.DropIn
		return i.Write()
	})
	for _, script := range i.scripts() {
		err = errors.Join(err, atomicfile.Write(script.Path, []byte(script.Content), script.Mode))
	}
	for _, link := range i.links() {
		err = errors.Join(err, i.link(link))
	}
	return changed, undo, errors.Join(err, i.unit.Reload(ctx))
}

func (i *installer) writeRecord() error {
	if i.rootless {
		return nil
	}
	i.Files = append(i.Files, i.links()...)
	for _, file := range append(i.unit.Files(), i.scripts()...) {
		i.Files = append(i.Files, file.Path)
	}
	if i.ownsBinary() {
		i.Files = append(i.Files, i.Service.Binary)
	}
	i.Files = slices.Compact(slices.Sorted(slices.Values(i.Files)))
	i.DataDir, i.DropIn = i.Config.Node.DataDir, i.saved.DropIn
	return i.Write()
}

func (i *installer) ownsBinary() bool { return !i.readOnly && i.Service.Binary != packagedBinary }
