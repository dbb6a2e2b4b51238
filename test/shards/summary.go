package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// flaky is the outcome of a case that has both failed and passed.
const flaky outcome = "flaky"

// summarize fails unless every shard has run in time, on one commit, and no case has ever failed.
func summarize(out io.Writer, shards []shard, attempts []attempt) error {
	commit, err := commonCommit(attempts)
	if err != nil {
		return err
	}
	var suites, problems, notes []string
	counts := map[string]map[outcome]int{}
	for _, s := range shards {
		if counts[s.suite.name] == nil {
			suites, counts[s.suite.name] = append(suites, s.suite.name), map[outcome]int{}
		}
		own := slices.DeleteFunc(slices.Clone(attempts), func(a attempt) bool { return a.Shard != s.name })
		ended := slices.DeleteFunc(slices.Clone(own), func(a attempt) bool { return a.Took == 0 })
		if len(ended) < len(own) {
			notes = append(notes, fmt.Sprintf("%s: %d of %d runs did not end", s.name, len(own)-len(ended), len(own)))
		}
		if len(ended) == 0 {
			problems = append(problems, s.name+": no results")
			continue
		}
		if took := ended[len(ended)-1].Took; took > timeLimit {
			problems = append(problems, fmt.Sprintf("%s: took %s, so split it", s.name, took.Round(time.Minute)))
		}
		cases := combine(s, ended)
		for _, name := range slices.Sorted(maps.Keys(cases)) {
			counts[s.suite.name][cases[name]]++
			switch line := fmt.Sprintf("%s: %s: %s", s.name, cases[name], name); cases[name] {
			case passed:
			case notRun:
				notes = append(notes, line)
			default:
				problems = append(problems, line)
			}
		}
	}

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Commit %s\nSUITE\tPASSED\tFLAKY\tFAILED\tNOT RUN\n", commit)
	for _, name := range suites {
		count := counts[name]
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\n", name, count[passed], count[flaky], count[failed], count[notRun])
	}
	for _, note := range notes {
		fmt.Fprintln(table, note)
	}
	if err := table.Flush(); err != nil || len(problems) == 0 {
		return err
	}
	return errors.New(strings.Join(problems, "\n"))
}

func commonCommit(attempts []attempt) (string, error) {
	if len(attempts) == 0 {
		return "", fmt.Errorf("%s has no results: run `make shard NAME=...`", resultsDir)
	}
	for _, a := range attempts {
		if first := attempts[0]; a.Commit != first.Commit {
			return "", fmt.Errorf("the results are from several commits: %s ran on %.8s, and %s on %.8s. "+
				"Delete %s and run all shards on one commit", first.Shard, first.Commit, a.Shard, a.Commit, resultsDir)
		}
	}
	return attempts[0].Commit, nil
}

func combine(s shard, attempts []attempt) map[string]outcome {
	all := map[string]outcome{}
	for _, a := range attempts {
		// The shard's name stands for a failure outside its tests, which this run did not have.
		if _, listed := a.Cases[s.name]; !listed && all[s.name] == failed {
			all[s.name] = flaky
		}
		for name, now := range a.Cases {
			switch before, seen := all[name]; {
			case !seen || before == notRun:
				all[name] = now
			case now != before && now != notRun:
				all[name] = flaky
			}
		}
	}
	return all
}
