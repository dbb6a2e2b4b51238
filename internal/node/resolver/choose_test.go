package resolver

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestUsableFromPods(t *testing.T) {
	for content, want := range map[string]bool{
		"nameserver 192.0.2.1\nsearch a b": true,
		"nameserver 169.254.0.2":           true,
		"\tnameserver  2001:db8::1 # home": true,
		"":                                 false,
		"#nameserver 192.0.2.1":            false,
		"nameserver 127.0.0.53":            false,
		"nameserver fe80::1%eth0":          false,
		"nameserver 0.0.0.0":               false,
	} {
		if got := parseResolvConf(content).usableFromPods(); got != want {
			t.Errorf("%q: usable = %v, want %v", content, got, want)
		}
	}
}

func TestALoopbackServerIsNeverPassedToPods(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	lines := []string{"nameserver 192.0.2.1", "nameserver", "nameserver x", "options ndots:2", "; note", ""}
	for range 1000 {
		file := []string{"nameserver ::1"}
		for range random.IntN(6) {
			file = append(file, lines[random.IntN(len(lines))])
		}
		random.Shuffle(len(file), func(i, j int) { file[i], file[j] = file[j], file[i] })
		if parseResolvConf(strings.Join(file, "\n")).usableFromPods() {
			t.Fatalf("%q counts as usable", file)
		}
	}
}
