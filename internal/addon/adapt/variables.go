package adapt

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

// reader reads each object once, and notes in which version.
type reader struct {
	cluster Cluster
	account live.Account
	inputs  []k3sv1.Input
	objects map[k3sv1.ObjectReference]*live.Object
}

// read uses knarr's own rights. It returns nil if there is no such object.
func (r *reader) read(ctx context.Context, ref k3sv1.ObjectReference) (*live.Object, error) {
	return r.readAs(ctx, live.Account{}, ref)
}

func (r *reader) readAs(ctx context.Context, as live.Account, ref k3sv1.ObjectReference) (*live.Object, error) {
	if object, known := r.objects[ref]; known {
		return object, nil
	}
	object, err := r.cluster.Read(ctx, as, ref)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", ref, err)
	}
	input := k3sv1.Input{ObjectReference: ref}
	if object != nil {
		input.ResourceVersion = object.GetResourceVersion()
	}
	if r.objects == nil {
		r.objects = map[k3sv1.ObjectReference]*live.Object{}
	}
	r.objects[ref], r.inputs = object, append(r.inputs, input)
	return object, nil
}

// variables finds values. It reads a source only for a variable that no stronger one has.
type variables struct {
	*reader
	layers []*knarrv1.AddonConfig
	known  map[string]value
	// secrets are the values that came from Secrets, and seals change when they do.
	secrets []string
	seals   []byte
}

type value struct {
	text            string
	found, isSecret bool
}

func (v *variables) get(ctx context.Context, name string) (value, error) {
	if result, known := v.known[name]; known {
		return result, nil
	}
	result, err := v.search(ctx, name)
	if v.known == nil {
		v.known = map[string]value{}
	}
	v.known[name] = result
	return result, err
}

func (v *variables) search(ctx context.Context, name string) (value, error) {
	for _, layer := range slices.Backward(v.layers) {
		if text, found := layer.Spec.Variables[name]; found {
			return value{text: text, found: true}, nil
		}
		for _, from := range slices.Backward(layer.Spec.VariablesFrom) {
			ref := coreReference(from.Kind, from.Namespace, from.Name)
			object, err := v.read(ctx, ref)
			switch {
			case err != nil:
				return value{}, err
			case object == nil && from.Optional:
				continue
			case object == nil:
				// A weaker value or a default could be the wrong one for this site.
				return value{}, waitf(source.Position{}, "the variable %s may be in %s, which does not exist: "+
					"create it, or mark it optional in the AddonConfig %s", name, ref, layer.Name)
			}
			text, found := at(object.Object, "data", name).(string)
			if found && from.Kind == "Secret" {
				return v.secretValue(ctx, name, text, ref, object)
			}
			if found {
				return value{text: text, found: true}, nil
			}
		}
	}
	return value{}, nil
}

func (v *variables) secretValue(
	ctx context.Context, name, encoded string, ref k3sv1.ObjectReference, secret *live.Object,
) (value, error) {
	if v.account.Name != "" {
		_, err := v.cluster.Read(ctx, v.account, ref)
		if apierrors.IsForbidden(err) {
			return value{}, failf(source.Position{}, "the variable %s is in %s, which the ServiceAccount %s may not "+
				"read: let it get that Secret, or give the variable in another way", name, ref, v.account)
		}
		if err != nil {
			return value{}, fmt.Errorf("read %s: %w", ref, err)
		}
	}
	text, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !utf8.Valid(text) {
		return value{}, failf(source.Position{}, "the variable %s in %s is not UTF-8 text", name, ref)
	}
	v.secrets, v.seals = append(v.secrets, string(text)), append(v.seals, seal(secret, text)...)
	return value{text: string(text), found: true, isSecret: true}, nil
}

// seal digests content of an object. A plain hash would let anyone test guesses at a password,
// so the key is the object's UID, which is not shown where the digest is.
func seal(object *live.Object, content []byte) []byte {
	mac := hmac.New(sha256.New, []byte(object.GetUID()))
	mac.Write(content)
	return mac.Sum(nil)
}
