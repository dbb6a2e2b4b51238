package source

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// watch returns a function that waits for a listing with the given summary.
func watch(t *testing.T, root string) func(want string) Listing {
	// Shorter than the safety rescan, so that only events can pass a test.
	ctx, cancel := context.WithTimeout(t.Context(), slowRescan-5*time.Second)
	listings, done := make(chan Listing), make(chan error)
	go func() {
		done <- Watch(ctx, root, nil, func(listing Listing) {
			select {
			case listings <- listing:
			case <-ctx.Done():
			}
		})
	}()
	t.Cleanup(func() {
		cancel()
		must(t, <-done)
	})
	return func(want string) Listing {
		t.Helper()
		for got := "nothing"; ; {
			select {
			case listing := <-listings:
				got = summary(root, listing)
				if got == want {
					return listing
				}
			case <-ctx.Done():
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	}
}

func TestWatchFollowsContent(t *testing.T) {
	t.Parallel()
	root := tree{"a.yaml": configMap("x")}.write(t)
	path := filepath.Join(root, "a.yaml")
	await := watch(t, root)
	first := await("a:x")

	tree{"a.yaml": configMap("x")}.writeTo(t, filepath.Join(root, ".new"))
	must(t, os.Rename(filepath.Join(root, ".new/a.yaml"), path))
	tree{"s/t/b.yaml": ""}.writeTo(t, root)
	if await("a:x s.t.b").Files["a"] != first.Files["a"] {
		t.Error("the same bytes gave another File")
	}

	info, err := os.Stat(path)
	must(t, err)
	tree{"a.yaml": configMap("z")}.writeTo(t, root)
	must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
	await("a:z s.t.b")

	tree{"a.yaml.patch": configMap("z") + "$patch: delete", "b.yaml.skip": ""}.writeTo(t, root)
	await("a s.t.b=skipped")
	must(t, os.RemoveAll(filepath.Join(root, "s")))
	await("a")
}

func TestWatchWaitsForClose(t *testing.T) {
	t.Parallel()
	root := tree{"a.yaml": configMap("old")}.write(t)
	await := watch(t, root)
	await("a:old")
	writer, err := os.Create(filepath.Join(root, "a.yaml"))
	must(t, err)
	_, err = writer.WriteString(configMap("new"))
	must(t, err)
	await("a=writing")
	must(t, writer.Close())
	await("a:new")
}

func TestWatchFollowsLinksAndInputs(t *testing.T) {
	t.Parallel()
	top := tree{
		"root/a.yaml": "-> ../current/a.yaml", "current": "-> v1", "next": "-> v2",
		"v1/a.yaml": configMap("one"), "v2/a.yaml": configMap("two"),
		"root/k/kustomization.yaml": "resources: [../../base]", "base/kustomization.yaml": "resources: [b.yaml]",
	}.write(t)
	await := watch(t, filepath.Join(top, "root"))
	await("a:one k.kustomization=error")
	tree{"base/b.yaml": configMap("b")}.writeTo(t, top)
	await("a:one k.kustomization:b")
	must(t, os.Rename(filepath.Join(top, "next"), filepath.Join(top, "current")))
	await("a:two k.kustomization:b")
	tree{"v2/a.yaml": configMap("three"), "base/b.yaml": configMap("c")}.writeTo(t, top)
	await("a:three k.kustomization:c")
}

func TestWatchFollowsTheRoot(t *testing.T) {
	t.Parallel()
	top := tree{"v1/a.yaml": "", "v2/b.yaml": "", "next": "-> v2"}.write(t)
	root := filepath.Join(top, "root")
	await := watch(t, root)
	await("!")
	must(t, os.Rename(filepath.Join(top, "v1"), root))
	await("a")
	must(t, os.RemoveAll(root))
	await("!")
	must(t, os.Rename(filepath.Join(top, "next"), root))
	await("b")
	tree{"v2/c.yaml": ""}.writeTo(t, top)
	await("b c")
}
