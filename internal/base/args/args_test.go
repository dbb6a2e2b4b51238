package args

import (
	"math/rand"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/quick"
)

func TestMerge(t *testing.T) {
	for extra, want := range map[string]string{
		"":           "--b=0",
		"b=1":        "--b=1",
		"--b=1 b=2":  "--b=1 --b=2",
		"b+=1":       "--b=0 --b=1",
		"b-=1":       "--b=1 --b=0",
		"b=1 b-=2":   "--b=2 --b=1",
		"b=":         "--b=",
		"c_d=e_f":    "--b=0 --c-d=e_f",
		"c a+=x=1,y": "--a=x=1,y --b=0 --c=true",
	} {
		if got := strings.Join(Merge(Defaults{"b": "0"}, strings.Fields(extra)), " "); got != want {
			t.Errorf("%q: got %q, want %q", extra, got, want)
		}
	}
}

func TestValuesPassUnchanged(t *testing.T) {
	unchanged := func(random string) bool {
		value := " a,b=" + random + " "
		return slices.Equal(Merge(Defaults{"name": "old"}, []string{"name=" + value}), []string{"--name=" + value})
	}
	if err := quick.Check(unchanged, &quick.Config{Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func TestCheck(t *testing.T) {
	for text, valid := range map[string]bool{
		"a": true, "--a=b c": true, " a+=b": true, "": false, "--": false, "=b": false, "+=b": false, "a b": false,
	} {
		if err := Check(text); (err == nil) != valid {
			t.Errorf("Check(%q) = %v", text, err)
		}
	}
}

func TestTake(t *testing.T) {
	value, rest := Take([]string{"config=a", "config-dir=b", "--config=c"}, "config")
	if value != "c" || !slices.Equal(rest, []string{"config-dir=b"}) {
		t.Errorf("got %q, %q", value, rest)
	}
}

func TestList(t *testing.T) {
	if got := List([]netip.Addr{netip.IPv4Unspecified(), netip.IPv6Loopback()}); got != "0.0.0.0,::1" {
		t.Errorf("got %q", got)
	}
}
