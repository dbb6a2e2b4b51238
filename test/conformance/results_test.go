//go:build conformance

package conformance

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"

	"knarr/internal/base/atomicfile"
)

// results are on the disk as they come in, so that a run that is stopped leaves them.
type results struct {
	path, suite string

	mu    sync.Mutex
	Specs map[string]spec
}

func newResults(t *testing.T, suite string) *results {
	return &results{path: cmp.Or(os.Getenv("KNARR_TEST_REPORT"), built(t, suite)), suite: suite, Specs: map[string]spec{}}
}

func (r *results) add(specs ...spec) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range specs {
		r.Specs[s.Name] = s
	}
	text, jsonErr := json.Marshal(r)
	report, xmlErr := xml.MarshalIndent(r.junit(), "", "  ")
	return errors.Join(jsonErr, xmlErr, atomicfile.Write(r.path+".json", text, 0o644),
		atomicfile.Write(r.path+".xml", append([]byte(xml.Header), report...), 0o644))
}

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    float64       `xml:"time,attr"`
	Failure *junitOutcome `xml:"failure"`
	Skipped *junitOutcome `xml:"skipped"`
}

type junitOutcome struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func (r *results) junit() junitSuite {
	suite := junitSuite{Name: r.suite, Tests: len(r.Specs)}
	for _, name := range slices.Sorted(maps.Keys(r.Specs)) {
		s := r.Specs[name]
		entry, outcome := junitCase{Name: name, Class: r.suite, Time: s.Time.Seconds()}, &junitOutcome{s.Reason, s.Output}
		switch s.State {
		case passed:
		case skipped:
			entry.Skipped, suite.Skipped = outcome, suite.Skipped+1
		default:
			entry.Failure, suite.Failures = outcome, suite.Failures+1
		}
		suite.Cases = append(suite.Cases, entry)
	}
	return suite
}
