package source

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// summary has a word for each file and unreadable path.
func summary(root string, listing Listing) string {
	var words []string
	for name, file := range listing.Files {
		switch {
		case file.Skipped:
			name += "=skipped"
		case file.Disabled:
			name += "=disabled"
		case file.Writing:
			name += "=writing"
		case file.Err != nil:
			name += "=error"
		}
		for _, object := range file.Objects {
			name += ":" + object.Name
		}
		words = append(words, hashSuffix.ReplaceAllString(name, ""))
	}
	for path := range listing.Unreadable {
		words = append(words, "!"+strings.TrimPrefix(path, root))
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

func TestScan(t *testing.T) {
	deep := strings.Repeat("/d", maxDirectoryDepth+1)
	for _, c := range []struct {
		name  string
		files tree
		want  string
	}{
		{"extensions", tree{"a.yaml": "", "s/b.yml": "", "c.JSON": "", "d.txt": "", "e.yaml.patch": "["},
			"a c-json s.b.yml"},
		{"droppings", tree{"a.yaml~": "", "#a.yaml#": "", ".#a.yaml": "-> me@host", "d.bak/a.yaml": "",
			"d.dpkg-new/a.yaml": "", ".git/a.yaml": ""}, ""},
		{"volume", tree{"..1/a.yaml": configMap("x"), "..data": "-> ..1", "a.yaml": "-> ..data/a.yaml"}, "a:x"},
		{"skip", tree{"a.yaml": "[", "s/a.yaml.skip": "", "off.yaml": "[", "off.yaml.skip": ""},
			"a=skipped off=disabled"},
		{"skip one kustomization", tree{
			"a/kustomization.yaml": "", "a/kustomization.yaml.skip": "", "b/kustomization.yaml": "resources: []",
		},
			"a.kustomization=skipped b.kustomization"},
		{"kustomization at the root", tree{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": ""},
			"a kustomization=error"},
		{"links", tree{".x/a.yaml": "", ".x/more": "-> ../.y", ".y/b.yaml": "", "l": "-> .x"}, "l.a l.more.b"},
		{"loops", tree{"s/a.yaml": "", "s/up": "-> ..", "s/out": "-> ../..", "self": "-> self"}, "!/self s.a"},
		{"dangling link", tree{"a.yaml": "", "b.yaml": "-> gone"}, "!/b.yaml a"},
		{"too deep", tree{deep + "/a.yaml": "", "a.yaml": ""}, "!" + deep + " a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := c.files.write(t)
			if got := summary(root, Scan(root, []string{"off"})); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestPipesDoNotHang(t *testing.T) {
	root := tree{"app/kustomization.yaml": "resources: [a.yaml]", "b.yaml": ""}.write(t)
	for _, name := range []string{"a.yaml", "app/a.yaml", "b.yaml.patch"} {
		must(t, syscall.Mkfifo(filepath.Join(root, name), 0o600))
	}
	if got := summary(root, Scan(root, nil)); got != "a=error app.kustomization=error b=error" {
		t.Errorf("got %q", got)
	}
}

func TestStamp(t *testing.T) {
	root := tree{"a.yaml": configMap("a")}.write(t)
	file := Load(filepath.Join(root, "a.yaml"))
	if want := fmt.Sprintf("%x", sha256.Sum256([]byte(configMap("a")))); file.Checksum != want {
		t.Errorf("checksum is %s, want %s", file.Checksum, want)
	}
	first, _ := file.Stamp()
	if again, open := file.Stamp(); again != first || open {
		t.Error("an untouched file looks changed or open")
	}
	tree{"a.yaml.patch": ""}.writeTo(t, root)
	if patched, _ := file.Stamp(); patched == first {
		t.Error("a new patch does not change the stamp")
	}
	writer, err := os.OpenFile(file.Path, os.O_WRONLY, 0)
	must(t, err)
	defer writer.Close()
	if _, open := file.Stamp(); !open || !Load(file.Path).Writing {
		t.Error("the writer goes unnoticed")
	}
}

func BenchmarkScan(b *testing.B) {
	for _, count := range []int{100, 1000} {
		files := tree{}
		for i := range count {
			files[fmt.Sprintf("f%d.yaml", i)] = configMap("a")
		}
		root := files.write(b)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				if got := len(Scan(root, nil).Files); got != count {
					b.Fatalf("got %d files", got)
				}
			}
		})
	}
}
