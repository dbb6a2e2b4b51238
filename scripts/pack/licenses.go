package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var licenseName = regexp.MustCompile(`(?i)^((un|mit-)?licen[cs]e|copying|copyright|notice|patents)([-_.].*)?$`)

// module and linkedPackage are the parts of `go list -json` that matter here.
type module struct {
	Path, Version, Dir string
	Main               bool
	Replace            *module
}

type linkedPackage struct {
	Dir    string
	Module *module
}

// gatherLicenses returns knarr's own terms, then those of all that is linked
// into the programs. Each distinct text appears once, under all its users.
func gatherLicenses(programs []string) ([]byte, error) {
	packages, err := listPackages(programs)
	if err != nil {
		return nil, err
	}
	files, err := licenseFiles(packages)
	if err != nil {
		return nil, err
	}
	if err := addSystemLicenses(files); err != nil {
		return nil, err
	}
	titles := append([]string{"knarr: NOTICE", "knarr: LICENSE"}, slices.Sorted(maps.Keys(files))...)
	files[titles[0]], files[titles[1]] = "NOTICE", "LICENSE"

	var texts []string
	users := map[string][]string{}
	for _, title := range titles {
		content, err := os.ReadFile(files[title])
		if err != nil {
			return nil, err
		}
		text := strings.Trim(string(content), "\n")
		if users[text] == nil {
			texts = append(texts, text)
		}
		users[text] = append(users[text], title)
	}
	var all []byte
	rule := strings.Repeat("=", 80)
	for _, text := range texts {
		all = fmt.Appendf(all, "%s\n%s\n%s\n\n%s\n\n", rule, strings.Join(users[text], "\n"), rule, text)
	}
	return all, nil
}

func goCommand(args ...string) ([]byte, error) {
	command := exec.Command("go", args...)
	command.Stderr = os.Stderr
	result, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w", args[0], err)
	}
	return result, nil
}

func listPackages(programs []string) ([]linkedPackage, error) {
	list, err := goCommand(append([]string{"list", "-deps", "-json=Dir,Module"}, programs...)...)
	if err != nil {
		return nil, err
	}
	var packages []linkedPackage
	for decoder := json.NewDecoder(bytes.NewReader(list)); decoder.More(); {
		var linked linkedPackage
		if err := decoder.Decode(&linked); err != nil {
			return nil, err
		}
		if linked.Module != nil && !linked.Module.Main {
			packages = append(packages, linked)
		}
	}
	return packages, nil
}

// licenseFiles maps titles to paths. It looks in every directory from a package
// up to its module's root, since code copied into a module keeps its own terms.
func licenseFiles(packages []linkedPackage) (map[string]string, error) {
	files, searched, licensed := map[string]string{}, map[string]bool{}, map[string]bool{}
	for _, linked := range packages {
		source := cmp.Or(linked.Module.Replace, linked.Module)
		name := source.Path + " " + source.Version
		for dir := linked.Dir; strings.HasPrefix(dir, source.Dir) && !searched[dir]; dir = filepath.Dir(dir) {
			searched[dir] = true
			entries, err := os.ReadDir(dir)
			if err != nil {
				return nil, err
			}
			for _, entry := range entries {
				if entry.IsDir() || path.Ext(entry.Name()) == ".go" || !licenseName.MatchString(entry.Name()) {
					continue
				}
				file := filepath.Join(dir, entry.Name())
				files[name+": "+strings.TrimPrefix(file, source.Dir+"/")] = file
				licensed[name] = true
			}
		}
		if !licensed[name] {
			return nil, fmt.Errorf("%s has no licence file in %s, so knarr cannot ship it", name, source.Dir)
		}
	}
	return files, nil
}

// addSystemLicenses covers what is linked without being a module.
func addSystemLicenses(files map[string]string) error {
	goRoot, err := goCommand("env", "GOROOT")
	if err != nil {
		return err
	}
	// Distributions move Go's licence out of GOROOT. x/sys has the same text.
	xSys, err := goCommand("list", "-m", "-f", "{{.Dir}}", "golang.org/x/sys")
	if err != nil {
		return err
	}
	for title, candidates := range map[string][]string{
		"The Go runtime and standard library": {
			filepath.Join(strings.TrimSpace(string(goRoot)), "LICENSE"),
			filepath.Join(strings.TrimSpace(string(xSys)), "LICENSE"),
		},
		"The GNU C Library and libseccomp": {
			"/usr/share/common-licenses/LGPL-2.1",
			"/usr/share/licenses/libseccomp/LICENSE",
			"/usr/share/licenses/spdx/LGPL-2.1-only.txt",
		},
	} {
		found := slices.IndexFunc(candidates, func(file string) bool {
			_, err := os.Stat(file)
			return err == nil
		})
		if found < 0 {
			return fmt.Errorf("%s: the licence is in none of %s", title, strings.Join(candidates, ", "))
		}
		files[title] = candidates[found]
	}
	return nil
}
