package main

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
)

// testCases reads the events of `go test -json`. A test that was wanted and did not end has failed.
func testCases(events io.Reader, wanted []string) map[string]outcome {
	cases := map[string]outcome{}
	for _, name := range wanted {
		cases[name] = failed
	}
	for decoder := json.NewDecoder(events); ; {
		var event struct{ Action, Test string }
		if decoder.Decode(&event) != nil {
			return cases
		}
		top, _, isSubtest := strings.Cut(event.Test, "/")
		switch {
		case !slices.Contains(wanted, top):
		case event.Action == "skip":
			cases[event.Test] = notRun
		case event.Action == "pass" && !isSubtest:
			cases[top] = passed
		}
	}
}

// specReport is what test/conformance writes. It lists every spec of the run from the start.
type specReport struct {
	Specs map[string]struct {
		State string
		// Excused marks a spec that cannot run here, for a reason in docs/conformance.md.
		Excused bool
	}
}

func (r specReport) cases() map[string]outcome {
	cases := map[string]outcome{}
	for name, spec := range r.Specs {
		switch {
		case spec.Excused:
			cases[name] = notRun
		case spec.State == "passed":
			cases[name] = passed
		default:
			cases[name] = failed
		}
	}
	return cases
}
