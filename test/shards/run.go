package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"knarr/internal/base/atomicfile"
)

func runShard(name string) error {
	s, err := findShard(name)
	if err != nil {
		return err
	}
	commit, err := cleanCommit()
	if err != nil {
		return err
	}
	record := attempt{Shard: name, Commit: commit, Start: time.Now().UTC()}
	base, err := filepath.Abs(filepath.Join(resultsDir, name+"."+record.Start.Format("20060102T150405")))
	if err := errors.Join(err, os.MkdirAll(resultsDir, 0o755)); err != nil {
		return err
	}
	// A run that is stopped leaves this record.
	if err := record.save(base); err != nil {
		return err
	}
	failure := s.run(base)
	record.Took, record.Cases = time.Since(record.Start), s.cases(base, failure == nil)
	if after, err := cleanCommit(); after != commit {
		return errors.Join(errors.New("the code changed during the run, so its results do not count"), err)
	}
	return errors.Join(failure, record.save(base))
}

func (a attempt) save(base string) error {
	text, err := json.MarshalIndent(a, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(base+attemptSuffix, text, 0o644)
}

// cleanCommit allows changes to the manual, into which the benchmarks write.
func cleanCommit() (string, error) {
	changes, err := exec.Command("git", "status", "--porcelain", "--", ".", ":!docs").Output()
	if err != nil {
		return "", fmt.Errorf("git status: %w", err)
	}
	if len(changes) > 0 {
		return "", fmt.Errorf("results belong to a commit, so commit these changes first:\n%s", changes)
	}
	commit, err := exec.Command("git", "rev-parse", "HEAD").Output()
	return strings.TrimSpace(string(commit)), err
}

// run leaves its files beside base.
func (s shard) run(base string) error {
	log, err := os.Create(base + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	// Any value that the caller has for these would make it another run.
	command := exec.Command("make", "--no-print-directory", s.target,
		"RUN=^("+strings.Join(s.tests, "|")+")$", "FOCUS=", "SEED=", "RUNS=")
	command.Env = append(os.Environ(),
		"KNARR_TEST_EVENTS="+base+".events.json", "KNARR_TEST_REPORT="+base+".specs", "KNARR_TEST_PART="+s.part)
	command.Stdout = io.MultiWriter(os.Stdout, log)
	command.Stderr = command.Stdout
	return command.Run()
}

// cases has a failure whenever the run has failed, even if no test was the cause.
func (s shard) cases(base string, succeeded bool) map[string]outcome {
	cases := map[string]outcome{}
	if s.part != "" {
		var report specReport
		succeeded = readJSON(base+".specs.json", &report) == nil && succeeded
		cases = report.cases()
	} else if events, err := os.Open(base + ".events.json"); err == nil {
		defer events.Close()
		cases = testCases(events, s.tests)
	}
	switch {
	case succeeded && len(cases) == 0:
		cases[s.name] = passed
	case !succeeded && !slices.Contains(slices.Collect(maps.Values(cases)), failed):
		cases[s.name] = failed
	}
	return cases
}
