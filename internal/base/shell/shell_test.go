package shell

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestQuotedWordsComeBackFromSplitAndFromTheShell(t *testing.T) {
	dice, alphabet := rand.New(rand.NewPCG(5, 5)), []rune("a *<%$`'\"\\\n#;é~")
	var words, quoted []string
	for range 500 {
		word := make([]rune, dice.IntN(6))
		for i := range word {
			word[i] = alphabet[dice.IntN(len(alphabet))]
		}
		words, quoted = append(words, string(word)), append(quoted, Quote(string(word)))
	}
	line := strings.Join(quoted, " ")
	if got, err := Split(line); err != nil || !slices.Equal(got, words) {
		t.Errorf("Split gave %q, %v", got, err)
	}
	got, err := exec.Command("sh", "-c", `printf '%s\0' `+line).Output()
	if err != nil || string(got) != strings.Join(words, "\x00")+"\x00" {
		t.Errorf("sh gave %q, %v", got, err)
	}
}

func TestSplit(t *testing.T) {
	got, err := Split(" --a=memory<5% \\\n \"b\\d $c\" #d\\ e ''")
	if want := []string{"--a=memory<5%", `b\d $c`, "#d e", ""}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := Split("it's"); err == nil {
		t.Error("an open quote was accepted")
	}
}
