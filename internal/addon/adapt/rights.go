package adapt

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// checkRights closes the ways by which a file could do more than its account may,
// of which the API knows nothing.
func (site Site) checkRights(ctx context.Context, reader *reader, settings Settings, file *source.File) error {
	account := settings.Account
	if account.Name == "" {
		return nil
	}
	if err := site.checkInputs(settings.confinedTo, file); err != nil {
		return err
	}
	// The API lets knarr act as an account that does not exist.
	found, err := reader.read(ctx, coreReference("ServiceAccount", account.Namespace, account.Name))
	if err != nil {
		return err
	}
	if found == nil {
		return waitf(source.Position{}, "it is applied as the ServiceAccount %s, which does not exist: "+
			"create that in another file", account)
	}
	for _, object := range file.Objects {
		if object.Kind.Group != helmGroup {
			continue
		}
		isAdmin, err := site.Cluster.IsAdmin(ctx, account)
		if err != nil || isAdmin {
			return err
		}
		return failf(object.Position, "%s %s: a chart is installed with the rights of cluster-admin, which the "+
			"ServiceAccount %s lacks: render it with `helm template`, or move it to an administrator's file",
			object.Kind.Kind, object.Name, account)
	}
	return nil
}

// checkInputs keeps a link or a kustomization from copying the server's own files into a team's objects.
func (site Site) checkInputs(directory string, file *source.File) error {
	if directory == "" {
		return nil
	}
	allowed, err := source.Resolve(filepath.Join(site.Root, directory))
	if err != nil {
		return err
	}
	own, err := os.OpenRoot(allowed)
	if err != nil {
		return err
	}
	defer own.Close()
	for _, input := range file.Inputs {
		resolved, err := source.Resolve(input)
		if err != nil {
			return err
		}
		relative, err := filepath.Rel(allowed, resolved)
		if err != nil || !filepath.IsLocal(relative) {
			return failf(source.Position{}, "it reads %s, but a directory that is applied as a ServiceAccount "+
				"may read only its own files: copy that into %s", resolved, allowed)
		}
		if !file.ReadSame(input, own, relative) {
			return fmt.Errorf("%s has changed since it was read", input)
		}
	}
	return nil
}

func coreReference(kind, namespace, name string) k3sv1.ObjectReference {
	return k3sv1.ObjectReference{APIVersion: "v1", Kind: kind, Namespace: namespace, Name: name}
}
