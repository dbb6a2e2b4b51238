//go:build conformance

package conformance

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// batchSize spreads the cost of starting the suite, and is the most that a stopped run loses of each worker.
const batchSize = 6

// choose lists the specs that match both the pattern and FOCUS.
func (c *cluster) choose(pattern string) []spec {
	focus, err := regexp.Compile(os.Getenv("KNARR_TEST_FOCUS"))
	if err != nil {
		c.t.Fatalf("FOCUS: %v", err)
	}
	focused := func(pattern string) []spec {
		return slices.DeleteFunc(c.list(pattern), func(s spec) bool { return !focus.MatchString(s.Name) })
	}
	specs := focused(pattern)
	if len(specs) == 0 {
		if len(focused(conformance+"|"+networkPolicy)) == 0 {
			c.t.Fatalf("FOCUS=%s matches no conformance or NetworkPolicy spec: give a part of one's name", focus)
		}
		c.t.Skipf("FOCUS=%s matches only specs of the other suite", focus)
	}
	return c.takePart(specs)
}

// takePart deals the specs out by name, so that each part has its share of the slow ones.
func (c *cluster) takePart(specs []spec) (taken []spec) {
	var part, parts int
	text := cmp.Or(os.Getenv("KNARR_TEST_PART"), "1/1")
	if _, err := fmt.Sscanf(text, "%d/%d", &part, &parts); err != nil || part < 1 || part > parts {
		c.t.Fatalf("KNARR_TEST_PART is %q: give a part such as 1/2", text)
	}
	slices.SortFunc(specs, func(a, b spec) int { return strings.Compare(a.Name, b.Name) })
	for i := part - 1; i < len(specs); i += parts {
		taken = append(taken, specs[i])
	}
	return taken
}

// runAll runs the specs, this many at a time for each core, and judges them all.
func (c *cluster) runAll(found *results, specs []spec, perCore int) {
	var together, alone []spec
	for _, s := range specs {
		found.Specs[s.Name] = spec{Name: s.Name, State: unfinished}
		switch reason := whyNotRun(s.Name); {
		case reason != "":
			found.Specs[s.Name] = spec{Name: s.Name, State: skipped, Excused: true, Reason: reason}
		case s.Alone:
			alone = append(alone, s)
		default:
			together = append(together, s)
		}
	}
	must(c.t, found.add())
	c.t.Logf("of %d specs, %d are to run together and %d alone", len(specs), len(together), len(alone))
	// Slow specs come first, so that no worker ends long after the others. Neighbours by name tend to be equally slow.
	slices.SortFunc(together, func(a, b spec) int { return strings.Compare(placeOf(a), placeOf(b)) })
	c.runBatches(found, together, perCore*runtime.NumCPU())
	c.runBatches(found, alone, 1)
	c.judge(found, specs)
}

func placeOf(s spec) string {
	return fmt.Sprint(!strings.Contains(s.Name, "[Slow]"), crc32.ChecksumIEEE([]byte(s.Name)))
}

func (c *cluster) runBatches(found *results, specs []spec, workers int) {
	batches := make(chan []spec)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for batch := range batches {
				ended, err := c.run(batch)
				for _, s := range ended {
					c.t.Logf("%s in %s: %s", s.State, s.Time.Round(time.Second), s.Name)
				}
				if err == nil {
					err = found.add(ended...)
				}
				if err != nil {
					c.t.Error(err)
				}
			}
		})
	}
	for len(specs) > 0 {
		size := min(batchSize, (len(specs)+workers-1)/workers)
		if workers > 1 && strings.Contains(specs[0].Name, "[Slow]") {
			size = 1
		}
		batches <- specs[:size]
		specs = specs[size:]
	}
	close(batches)
	running.Wait()
}

func (c *cluster) judge(found *results, specs []spec) {
	var passes, failures, notRun int
	for _, wanted := range specs {
		switch s := found.Specs[wanted.Name]; {
		case s.State == passed:
			passes++
		case s.Excused:
			notRun++
			c.t.Logf("not run: %s\n%s", s.Name, s.Reason)
		default:
			failures++
			c.t.Errorf("%s\n%s: %.2000s", wanted.Name, s.State, s.Reason)
		}
	}
	c.t.Logf("%d specs: %d passed, %d failed, %d not run. The JUnit report is %s.xml", len(specs), passes, failures,
		notRun, found.path)
}
