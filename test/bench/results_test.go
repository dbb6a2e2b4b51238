//go:build bench

package bench

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"knarr/internal/base/atomicfile"
)

// fewestRuns make a median worth publishing.
const fewestRuns = 3

// series is one measure's value in each run.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s series) String() string {
	if len(s) == 1 {
		return rounded(s[0])
	}
	return fmt.Sprintf("%s (%s to %s)", rounded(s.median()), rounded(slices.Min(s)), rounded(slices.Max(s)))
}

// rounded keeps three digits, or all before the point.
func rounded(value float64) string {
	return strconv.FormatFloat(value, 'f', int(max(0, min(2, 2-math.Floor(math.Log10(value))))), 64)
}

// results are by system and then by measure.
type results map[string]map[string]series

func (r results) add(system, measure string, value float64) {
	if r[system] == nil {
		r[system] = map[string]series{}
	}
	r[system][measure] = append(r[system][measure], value)
}

func (r results) recorder(b *testing.B, system string) func(measure string, value float64) {
	return func(measure string, value float64) {
		b.Logf("%s: %s: %s", system, measure, rounded(value))
		r.add(system, measure, value)
	}
}

// withEarlier adds this binary's latest figures for the other measures, and saves the whole.
func (r results) withEarlier(b *testing.B) results {
	binary, err := os.ReadFile(os.Getenv("KNARR_TEST_BINARY"))
	must(b, err)
	name := fmt.Sprintf("results-%.8x.json", sha256.Sum256(binary))
	path, all := filepath.Join(os.Getenv("KNARR_BENCH_PROGRAMS"), name), results{}
	if saved, err := os.ReadFile(path); err == nil {
		must(b, json.Unmarshal(saved, &all))
	}
	for system, measures := range r {
		if all[system] == nil {
			all[system] = map[string]series{}
		}
		maps.Copy(all[system], measures)
	}
	text, err := json.Marshal(all)
	must(b, err)
	must(b, atomicfile.Write(path, text, 0o644))
	return all
}
