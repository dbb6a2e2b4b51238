package vault

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"knarr/internal/base/retry"
)

// sealedState skips the slow wrapping of the key under a token.
func sealedState(t *testing.T, key Key, state State) []byte {
	t.Helper()
	stored, err := Sealed{Key: []byte("wrapped")}.With(key, state)
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

func TestParseNamesTheCure(t *testing.T) {
	for stored, want := range map[string]string{
		"":             "was interrupted: run it again",
		`{"format":`:   "is damaged: restore a snapshot",
		`{"format":2}`: "install the newer version",
	} {
		if _, err := Parse([]byte(stored)); !retry.IsPermanent(err) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", stored, err, want)
		}
	}
}

func TestOnlyItsKeyOpensAnUndamagedState(t *testing.T) {
	key := NewKey()
	sealed, err := Parse(sealedState(t, key, State{Token: "hunter2"}))
	if err != nil || bytes.Contains(sealed.State, []byte("hunter2")) {
		t.Fatalf("got %q, %v", sealed.State, err)
	}
	changed := bytes.Clone(sealed.State)
	changed[len(changed)/2]++
	for _, c := range []struct {
		name  string
		key   Key
		state []byte
		want  error
	}{
		{"its key", key, sealed.State, nil},
		{"another key", NewKey(), sealed.State, ErrWrongKey},
		{"no key", nil, sealed.State, ErrWrongKey},
		{"a changed byte", key, changed, ErrWrongKey},
		{"cut short", key, sealed.State[:5], ErrWrongKey},
	} {
		state, err := Sealed{State: c.state}.Open(c.key)
		if !errors.Is(err, c.want) || (state.Token == "hunter2") != (c.want == nil) {
			t.Errorf("%s: got %+v, %v", c.name, state, err)
		}
	}
}
