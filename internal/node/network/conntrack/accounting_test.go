package conntrack

import (
	"errors"
	"os"
	"testing"
)

func TestOnlyKnarrsOwnChangesAreUndone(t *testing.T) {
	t.Chdir(t.TempDir())
	a := Accounting{".", "record"}
	if a.SwitchOn() == nil {
		t.Error("a kernel that cannot count gave no error")
	}
	// The user has switched times on, and the kernel has no events.
	err := errors.Join(os.WriteFile(countSetting, []byte("0\n"), 0o600), os.WriteFile(timeSetting, []byte("1\n"), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	expect := func(err error, want string) {
		t.Helper()
		count, _ := os.ReadFile(countSetting)
		times, _ := os.ReadFile(timeSetting)
		if got := string(count[:1]) + string(times[:1]); err != nil || got != want || a.IsOn() != (want == "11") {
			t.Fatalf("got %s and %v, want %s", got, err, want)
		}
	}
	expect(a.Restore(), "01")
	expect(a.SwitchOn(), "11")
	expect(a.SwitchOn(), "11")
	expect(a.Restore(), "01")
}
