package vault

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime/debug"

	"filippo.io/age"

	"knarr/internal/base/retry"
)

const (
	format = 1
	// workFactor has scrypt use 64 MiB, which the smallest hosts can spare.
	workFactor    = 16
	maxWorkFactor = 18
)

// ErrWrongKey says that the token or key is not the one that sealed something.
var ErrWrongKey = errors.New("it was sealed with another token")

// Key seals the state. Each server keeps it, and so can follow a change of token.
type Key []byte

// NewKey returns 256 random bits.
func NewKey() Key {
	key := make(Key, 32)
	rand.Read(key)
	return key
}

// Sealed is the vault as it is stored.
type Sealed struct {
	Format int `json:"format"`
	// Key is under the token, and State under Key.
	Key   []byte `json:"key"`
	State []byte `json:"state"`
}

// Parse reads the stored form.
func Parse(stored []byte) (sealed Sealed, err error) {
	switch {
	case len(stored) == 0:
		err = errors.New("a restore into this datastore was interrupted: run it again")
	case json.Unmarshal(stored, &sealed) != nil:
		err = fmt.Errorf("the datastore's key %s is damaged: restore a snapshot", StoreKey)
	case sealed.Format > format:
		err = fmt.Errorf("the datastore has format %d, and this knarr reads up to %d: install the newer version",
			sealed.Format, format)
	}
	return sealed, retry.Permanent(err)
}

// Encrypt returns a writer that seals a stream under a token, in age's format.
func Encrypt(to io.Writer, token string) (io.WriteCloser, error) {
	defer debug.FreeOSMemory()
	recipient, err := age.NewScryptRecipient(token)
	if err != nil {
		return nil, err
	}
	recipient.SetWorkFactor(workFactor)
	return age.Encrypt(to, recipient)
}

// Decrypt reverses Encrypt. The reader fails at any damage.
func Decrypt(from io.Reader, token string) (io.Reader, error) {
	defer debug.FreeOSMemory()
	identity, err := age.NewScryptIdentity(token)
	if err != nil {
		return nil, err
	}
	identity.SetMaxWorkFactor(maxWorkFactor)
	plain, err := age.Decrypt(from, identity)
	if errors.As(err, new(*age.NoIdentityMatchError)) {
		return nil, ErrWrongKey
	}
	return plain, err
}

// Unlock gets the key with the token.
func (s Sealed) Unlock(token string) (Key, error) {
	plain, err := Decrypt(bytes.NewReader(s.Key), token)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(plain)
}

func (k Key) cipher() (cipher.AEAD, error) {
	block, err := aes.NewCipher(k)
	if err != nil {
		return nil, ErrWrongKey
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Open reads the state.
func (s Sealed) Open(key Key) (state State, err error) {
	box, err := key.cipher()
	if err != nil {
		return state, err
	}
	plain, err := box.Open(nil, nil, s.State, nil)
	if err != nil {
		return state, ErrWrongKey
	}
	err = json.Unmarshal(plain, &state)
	return state, err
}

// With returns the stored form of a new state. It keeps s.Key, if there is one.
func (s Sealed) With(key Key, state State) ([]byte, error) {
	if s.Key == nil {
		var wrapped bytes.Buffer
		writer, err := Encrypt(&wrapped, state.Token)
		if err != nil {
			return nil, err
		}
		if _, err := writer.Write(key); errors.Join(err, writer.Close()) != nil {
			return nil, errors.New("cannot seal the cluster's key")
		}
		s.Key = wrapped.Bytes()
	}
	box, boxErr := key.cipher()
	plain, err := json.Marshal(state)
	if err := errors.Join(boxErr, err); err != nil {
		return nil, err
	}
	s.Format, s.State = format, box.Seal(nil, nil, plain, nil)
	return json.Marshal(s)
}
