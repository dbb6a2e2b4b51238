package encryption

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"knarr/internal/store/vault"
)

// at has keys of these names, the newest first.
func at(stage vault.Stage, names ...string) vault.Encryption {
	state := vault.Encryption{Stage: stage}
	for _, name := range names {
		state.Keys = append(state.Keys, vault.EncryptionKey{Name: name, Provider: "secretbox", Secret: []byte("abc")})
	}
	return state
}

func TestANewKeyWritesOnlyAfterItsFirstStage(t *testing.T) {
	const (
		identity = `{"identity":{}}`
		newer    = `{"secretbox":{"keys":[{"name":"new","secret":"YWJj"}]}}`
		older    = `{"secretbox":{"keys":[{"name":"old","secret":"YWJj"}]}}`
		file     = `{"kind":"EncryptionConfiguration","apiVersion":"apiserver.config.k8s.io/v1",` +
			`"resources":[{"resources":["secrets"],"providers":[%s]}]}`
	)
	mixed := at(vault.StageFinished, "new", "old")
	mixed.Keys[1].Provider = "aescbc"
	for _, c := range []struct {
		name  string
		state vault.Encryption
		want  []string
	}{
		{"off", at(""), []string{identity}},
		{"being turned on", at(vault.StagePrepare, "new"), []string{identity, newer}},
		{"prepare", at(vault.StagePrepare, "new", "old"), []string{older, identity, newer}},
		{"rotate", at(vault.StageRotate, "new", "old"), []string{newer, older, identity}},
		{"two providers", mixed, []string{newer, strings.Replace(older, "secretbox", "aescbc", 1), identity}},
	} {
		if got, want := string(Config(c.state)), fmt.Sprintf(file, strings.Join(c.want, ",")); got != want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, want)
		}
	}
}

func TestLagging(t *testing.T) {
	state := at(vault.StageRotate, "new")
	state.Loaded = map[string]string{"current": hash(state), "behind": hash(at(vault.StagePrepare, "new")), "gone": ""}
	if got := Lagging(state, []string{"behind", "current", "silent"}); !slices.Equal(got, []string{"behind", "silent"}) {
		t.Errorf("got %v", got)
	}
}
