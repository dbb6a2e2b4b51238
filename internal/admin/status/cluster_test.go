package status

import (
	"fmt"
	"strings"
	"testing"
)

func TestFailuresComeFirstAndAreNotHiddenByWarnings(t *testing.T) {
	var problems Findings
	for i := range 6 {
		problems.Warn("add-ons", fmt.Sprint("w", i), "")
	}
	problems.Fail("add-ons", "f0", "")
	problems.Fail("add-ons", "f1", "")
	var s survey
	s.summarize("add-ons", 9, problems, "knarr addon list")
	s.Sort()
	var details []string
	for _, f := range s.Findings {
		details = append(details, f.Detail)
	}
	got, want := strings.Join(details, "; "), "f0; f1; w0; w1; w2; w3; and 2 more warnings; 1 of 9 Ready"
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWhichEtcdIsNewEnough(t *testing.T) {
	for version, want := range map[string]bool{
		"3.3.40": false, "3.4.23": false, "3.4.31": true, "3.5.12": false, "3.5.13": true, "3.6.0": true,
	} {
		if got := reportsProgress(version); got != want {
			t.Errorf("%s: got %v", version, got)
		}
	}
}
