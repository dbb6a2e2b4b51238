package snapshot

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"regexp"
	"slices"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/options"
	"knarr/internal/protocol/token"
	"knarr/internal/store/vault"
)

// maxKeyOffset is well past the vault's key, which is in the first compressed block.
const maxKeyOffset = 1 << 20

// writer tells this server of the cluster with this key from any other of its name:
// a replacement, a copy that was restored elsewhere, or one of another cluster.
// It is empty on a host with no cluster.
func (k Keeper) writer(key vault.Key) (string, error) {
	if len(key) == 0 {
		return "", nil
	}
	id, err := options.ServerID(k.Control)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("knarr snapshot writer " + id))
	return hex.EncodeToString(mac.Sum(nil)[:16]), err
}

// named picks the snapshots that have this name and this server's. Those dated in the future
// come first, or a clock that was once wrong would have each new one pruned.
func (k Keeper) named(listed []Listed, name string) []Listed {
	pattern := regexp.MustCompile(`^` + regexp.QuoteMeta(name+"-"+k.Node) + `-\d+$`)
	listed = slices.DeleteFunc(listed, func(l Listed) bool { return !pattern.MatchString(l.Name) })
	future := slices.IndexFunc(listed, func(l Listed) bool { return time.Until(l.Created) > time.Hour })
	if future > 0 {
		return slices.Concat(listed[future:], listed[:future])
	}
	return listed
}

// own picks the snapshots that this server wrote, by their content. One that cannot be read is not among them.
func (k Keeper) own(ctx context.Context, s storage, listed []Listed) (own []Listed, err error) {
	key := vault.SavedKey(k.Control)
	writer, err := k.writer(key)
	if err != nil || writer == "" {
		return nil, err
	}
	founded := k.founded()
	for _, l := range listed {
		start, readErr := s.start(ctx, l.Name, maxHeaderBytes)
		header, line, isSnapshot := readHeader(bytes.NewReader(start))
		wrote := isSnapshot && header.Writer == writer
		// A host that was restored has the key too, but did not write what is older than its cluster.
		if isSnapshot && header.Writer == "" && !header.Created.Before(founded) {
			start, readErr = s.start(ctx, l.Name, maxKeyOffset)
			wrote = bytes.HasPrefix(start, line) && k.holdsKey(header, line, bytes.NewReader(start[len(line):]), key)
		}
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case readErr != nil && err == nil:
			err = errors.Join(errors.New("a snapshot that cannot be read is not pruned"), readErr)
		case wrote:
			own = append(own, l)
		}
	}
	return own, err
}

// holdsKey decides for a snapshot that names no writer. The token alone would not do, as clusters may share one.
func (k Keeper) holdsKey(header Header, line []byte, sealed io.Reader, key vault.Key) bool {
	file := k.Control.Runtime.TokenFile
	if former := token.FormerFile(file, header.TokenNumber); atomicfile.Exists(former) {
		file = former
	}
	known, err := token.Read(file)
	if err != nil {
		return false
	}
	var holds bool
	// What cannot be opened is not this cluster's.
	_ = (&Archive{line: line}).unseal(sealed, known.Secret, func(e entry, _ error) bool {
		holds = e.kind == vaultKeyEntry && hmac.Equal(e.value, key)
		return false
	})
	return holds
}
