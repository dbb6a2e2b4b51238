package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"knarr/internal/atomicfile"
)

// Listed is a snapshot in one place.
type Listed struct {
	Name string `json:"name"`
	// Location starts with file:// or s3://.
	Location string    `json:"location"`
	Size     int64     `json:"size"`
	Created  time.Time `json:"created"`
	// TokenNumber is known for files.
	TokenNumber int `json:"tokenNumber,omitempty"`
}

// shelf is a place for snapshots.
type shelf interface {
	list(ctx context.Context) ([]Listed, error)
	remove(ctx context.Context, name string) error
	retention() int
}

type directory struct {
	path string
	keep int
}

func (d directory) retention() int { return d.keep }

func (d directory) remove(_ context.Context, name string) error {
	return os.Remove(filepath.Join(d.path, name))
}

func (d directory) list(context.Context) (found []Listed, err error) {
	entries, err := os.ReadDir(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if a, err := Inspect(filepath.Join(d.path, e.Name())); err == nil && !strings.HasPrefix(e.Name(), ".") {
			found = append(found, Listed{e.Name(), "file://" + a.Path, a.Size, a.Created, a.TokenNumber})
		}
	}
	return found, err
}

func (k Keeper) directory() directory {
	return directory{k.Control.Snapshots.Dir, k.Control.Snapshots.Retention}
}

// eachShelf goes on after a failure, so that a bucket that is away cannot fill the disk.
func (k Keeper) eachShelf(ctx context.Context, do func(shelf, []Listed) error) error {
	shelves, problems := []shelf{k.directory()}, []error{}
	if k.Control.Snapshots.S3.Enable {
		if b, err := openBucket(k.Control.Snapshots); err != nil {
			problems = append(problems, err)
		} else {
			shelves = append(shelves, b)
		}
	}
	for _, s := range shelves {
		listed, err := s.list(ctx)
		if err == nil {
			slices.SortFunc(listed, func(a, b Listed) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name)) })
			err = do(s, listed)
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

// List has the files and then the objects, each oldest first.
func (k Keeper) List(ctx context.Context) (all []Listed, err error) {
	err = k.eachShelf(ctx, func(_ shelf, listed []Listed) error {
		all = append(all, listed...)
		return nil
	})
	return all, err
}

// removeChosen deletes what choose picks from each place's list.
func (k Keeper) removeChosen(ctx context.Context, choose func(shelf, []Listed) []Listed) (removed []Listed, err error) {
	err = k.eachShelf(ctx, func(s shelf, listed []Listed) error {
		for _, chosen := range choose(s, listed) {
			if err := s.remove(ctx, chosen.Name); err != nil {
				return err
			}
			removed = append(removed, chosen)
		}
		return nil
	})
	return removed, err
}

// Delete removes a snapshot from every place.
func (k Keeper) Delete(ctx context.Context, name string) ([]Listed, error) {
	removed, err := k.removeChosen(ctx, func(_ shelf, listed []Listed) []Listed {
		return slices.DeleteFunc(listed, func(l Listed) bool { return l.Name != name })
	})
	if err == nil && len(removed) == 0 {
		err = fmt.Errorf("there is no snapshot %s: knarr snapshot ls lists them", name)
	}
	return removed, err
}

// own picks this server's snapshots of one name. Those dated in the future come
// first, or a clock that was once wrong would have each new one pruned.
func (k Keeper) own(listed []Listed, name string) []Listed {
	pattern := regexp.MustCompile(`^` + regexp.QuoteMeta(name+"-"+k.Node) + `-\d+$`)
	listed = slices.DeleteFunc(listed, func(l Listed) bool { return !pattern.MatchString(l.Name) })
	if future := slices.IndexFunc(listed, func(l Listed) bool { return time.Until(l.Created) > time.Hour }); future > 0 {
		return slices.Concat(listed[future:], listed[:future])
	}
	return listed
}

// Prune keeps the newest of this server's snapshots of one name.
func (k Keeper) Prune(ctx context.Context, name string) ([]Listed, error) {
	return k.removeChosen(ctx, func(s shelf, listed []Listed) []Listed {
		own := k.own(listed, name)
		return own[:max(len(own)-s.retention(), 0)]
	})
}

// Find takes a path, or a name from List. One that is only in S3 is downloaded.
func (k Keeper) Find(ctx context.Context, given string) (*Archive, error) {
	given = strings.TrimPrefix(given, "file://")
	local := filepath.Join(k.Control.Snapshots.Dir, given)
	if atomicfile.Exists(given) || strings.Contains(given, "/") {
		return Inspect(given)
	}
	if !atomicfile.Exists(local) && k.Control.Snapshots.S3.Enable {
		if err := k.download(ctx, given, local); err != nil {
			return nil, err
		}
	}
	return Inspect(local)
}
