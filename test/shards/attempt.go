package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

type outcome string

const (
	passed outcome = "passed"
	failed outcome = "failed"
	notRun outcome = "not run"
)

// An attempt is one run of a shard. None replaces another, so a rerun cannot hide a failure.
type attempt struct {
	Shard, Commit string
	Start         time.Time
	// Took is zero if the run never ended.
	Took time.Duration
	// Cases are tests, benchmarks or upstream's specs, by name.
	Cases map[string]outcome
}

const attemptSuffix = ".attempt.json"

// readAttempts returns the oldest first.
func readAttempts(dir string) ([]attempt, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*"+attemptSuffix))
	if err != nil {
		return nil, err
	}
	attempts := make([]attempt, len(paths))
	for i, path := range paths {
		if err := readJSON(path, &attempts[i]); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(attempts, func(a, b attempt) int { return a.Start.Compare(b.Start) })
	return attempts, nil
}

func readJSON[T attempt | specReport](path string, into *T) error {
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}
