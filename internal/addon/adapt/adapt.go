// Package adapt turns a file's objects into those that one cluster should have, by its AddonConfigs.
package adapt

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"knarr/internal/addon/live"
	"knarr/internal/addon/podsettings"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// Error says why a file cannot be adapted.
type Error struct {
	// Position has no file if the error is about the file as a whole.
	Position source.Position
	Message  string
	// Waits says that something is missing, and not wrong.
	Waits bool
}

func (e *Error) Error() string {
	if e.Position.File == "" {
		return e.Message
	}
	return e.Position.String() + ": " + e.Message
}

func failf(at source.Position, format string, args ...any) error {
	return &Error{Position: at, Message: fmt.Sprintf(format, args...)}
}

func waitf(at source.Position, format string, args ...any) error {
	return &Error{Position: at, Message: fmt.Sprintf(format, args...), Waits: true}
}

// Cluster is the part of live.Cluster that adapting needs.
type Cluster interface {
	Read(ctx context.Context, as live.Account, ref k3sv1.ObjectReference) (*live.Object, error)
	IsAdmin(ctx context.Context, account live.Account) (bool, error)
}

// Site is the cluster that files are adapted to.
type Site struct {
	Cluster Cluster
	// Root is the manifests directory.
	Root string
	// NoProxy lists the cluster's own names and addresses.
	NoProxy []string
}

// Result is an adapted file.
type Result struct {
	// File is the very one that was given if nothing in it changes.
	File    *source.File
	Account live.Account
	// Checksum is empty if the file is applied as it would be with no AddonConfig. It gives no secret away.
	Checksum string
	// Inputs are the objects that were read, besides the AddonConfigs. They are set even after an error.
	Inputs []k3sv1.Input
	// Namespace is the one that objects were moved to, and NamespaceLabels are for creating it.
	Namespace       string
	NamespaceLabels map[string]string
	// Concealed has each object that holds a value from a Secret, with live.Hidden in its place.
	Concealed map[k3sv1.ObjectKey][]byte
	// Secrets are those values.
	Secrets []string
}

// Adapt returns the objects that a parsed file should have under these settings.
func (site Site) Adapt(ctx context.Context, settings Settings, file *source.File) (Result, error) {
	result := Result{File: file, Account: settings.Account}
	if len(settings.layers) == 0 {
		return result, nil
	}
	reader := &reader{cluster: site.Cluster, account: settings.Account}
	err := site.adapt(ctx, reader, settings, &result)
	result.Inputs = reader.inputs
	return result, err
}

func (site Site) adapt(ctx context.Context, reader *reader, settings Settings, result *Result) error {
	if err := site.checkRights(ctx, reader, settings, result.File); err != nil {
		return err
	}
	drafts, err := newDrafts(result.File.Objects, settings.namespace != "")
	if err != nil {
		return err
	}
	// An AddonConfig that adapted itself would never settle.
	adapted := slices.DeleteFunc(slices.Clone(drafts), func(d *draft) bool { return IsConfig(d.Kind) })
	values := &variables{reader: reader, layers: settings.layers}
	if err := substitute(ctx, values, adapted); err != nil {
		return err
	}
	result.Secrets = values.secrets
	if settings.sharesNamespace {
		if err := checkSharing(settings.namespace, adapted); err != nil {
			return err
		}
	}
	if settings.namespace != "" {
		if settings.subject.isPackaged() && !slices.ContainsFunc(adapted, (*draft).isChart) {
			return failf(source.Position{}, "this packaged component cannot leave kube-system: "+
				"remove namespace from its AddonConfig")
		}
		vacated := moveTo(settings.namespace, adapted, result)
		drafts = slices.DeleteFunc(drafts, func(d *draft) bool { return slices.Contains(vacated, d) })
	}
	if err := site.setPods(settings, adapted); err != nil {
		return err
	}
	return finish(drafts, values.seals, result)
}

func (site Site) setPods(settings Settings, drafts []*draft) error {
	pods := settings.pods
	if pods.Proxy != nil {
		pods.Proxy = new(*pods.Proxy)
		pods.Proxy.NoProxy = slices.Concat(pods.Proxy.NoProxy, site.NoProxy)
		for _, d := range drafts {
			// No domain matches a Service's short name.
			if d.is("Service") {
				pods.Proxy.NoProxy = append(pods.Proxy.NoProxy, d.shortNames()...)
			}
		}
	}
	for _, d := range drafts {
		if settings.restartOnChange && canRestart(d.Kind) && d.Annotations[RestartAnnotation] == "" {
			d.annotate(RestartAnnotation, "true")
		}
		var err error
		if pod := podsettings.PodOf(d.fields); pod != nil {
			err = podsettings.Apply(pods, pod)
		} else if d.isChart() && !podsettings.IsEmpty(pods) {
			err = d.setChartPods(pods)
		}
		if err != nil {
			return d.failf("%v", err)
		}
	}
	return nil
}

// finish encodes the drafts. With the seals in it, the checksum is of no use for guessing a secret value.
func finish(drafts []*draft, seals []byte, result *Result) error {
	written := result.File.Objects
	changed := len(drafts) != len(written)
	objects := make([]source.Object, len(drafts))
	positions := make(map[k3sv1.ObjectKey]source.Position, len(drafts))
	sum := sha256.New()
	sum.Write(seals)
	for i, d := range drafts {
		if first, taken := positions[d.Key()]; taken {
			return d.failf("its AddonConfig makes it the same object as the one at %s: rename one of them", first)
		}
		positions[d.Key()] = d.Position
		if d.fields != nil {
			d.JSON = encode(d.fields)
		}
		objects[i], changed = d.Object, changed || !bytes.Equal(d.JSON, written[i].JSON)
		sum.Write(d.JSON)
		if len(d.conceal) == 0 {
			continue
		}
		for _, conceal := range d.conceal {
			conceal()
		}
		if result.Concealed == nil {
			result.Concealed = map[k3sv1.ObjectKey][]byte{}
		}
		result.Concealed[d.Key()] = encode(d.fields)
	}
	if changed {
		result.File = new(*result.File)
		result.File.Objects = objects
	}
	if changed || result.Account.Name != "" {
		sum.Write([]byte(result.Account.String()))
		result.Checksum = hex.EncodeToString(sum.Sum(nil))
	}
	return nil
}
