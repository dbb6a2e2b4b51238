package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestEveryLongTestIsInOneShard(t *testing.T) {
	listed := map[string][]string{}
	for _, s := range allShards() {
		if s.dir != "" && (s.part == "" || strings.HasPrefix(s.part, "1/")) {
			listed[s.dir] = append(listed[s.dir], s.tests...)
		}
	}
	function := regexp.MustCompile(`(?m)^func ((?:Test|Benchmark)\w+)\(\w+ \*testing\.[TB]\)`)
	for dir, names := range listed {
		paths, _ := filepath.Glob(filepath.Join("..", dir, "*_test.go"))
		var declared []string
		for _, path := range paths {
			source, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range function.FindAllSubmatch(source, -1) {
				declared = append(declared, string(match[1]))
			}
		}
		// `make test` runs the sample.
		declared = slices.DeleteFunc(declared, func(name string) bool { return name == "TestSample" })
		slices.Sort(declared)
		slices.Sort(names)
		if !slices.Equal(declared, names) {
			t.Errorf("test/%s declares\n%s\nbut shards.go lists\n%s", dir, declared, names)
		}
	}
}

func TestSummary(t *testing.T) {
	shards := []shard{{name: "a", suite: suite{name: "s"}}, {name: "b", suite: suite{name: "s"}}}
	run := func(shard, name string, result outcome) attempt {
		return attempt{Shard: shard, Commit: "c1", Took: time.Minute, Cases: map[string]outcome{name: result}}
	}
	good := run("a", "x", passed)
	for name, c := range map[string]struct {
		others          []attempt
		counts, problem string
	}{
		"all pass":           {[]attempt{run("b", "y", passed)}, "s 2 0 0 0", ""},
		"one cannot run":     {[]attempt{run("b", "y", notRun)}, "s 1 0 0 1 b: not run: y", ""},
		"a shard is absent":  {nil, "s 1 0 0 0", "b: no results"},
		"one fails twice":    {[]attempt{run("b", "y", failed), run("b", "y", failed)}, "s 1 0 1 0", "b: failed: y"},
		"a rerun passes":     {[]attempt{run("b", "y", failed), run("b", "y", passed)}, "s 1 1 0 0", "b: flaky: y"},
		"a rerun fails":      {[]attempt{run("b", "y", passed), run("b", "y", failed)}, "s 1 1 0 0", "b: flaky: y"},
		"a start has failed": {[]attempt{run("b", "b", failed), run("b", "y", passed)}, "s 2 1 0 0", "b: flaky: b"},
		"a run was stopped": {
			[]attempt{{Shard: "b", Commit: "c1"}, run("b", "y", passed)}, "s 2 0 0 0 b: 1 of 2 runs did not end", "",
		},
		"too slow":      {[]attempt{{Shard: "b", Commit: "c1", Took: time.Hour}}, "s 1 0 0 0", "b: took 1h0m0s"},
		"mixed commits": {[]attempt{{Shard: "b", Commit: "c2"}}, "", "a ran on c1, and b on c2"},
	} {
		var out strings.Builder
		err := summarize(&out, shards, append([]attempt{good}, c.others...))
		_, counts, _ := strings.Cut(strings.Join(strings.Fields(out.String()), " "), "NOT RUN ")
		if counts != c.counts || (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%s: got %q and %v", name, counts, err)
		}
	}
}

func TestCasesOfARun(t *testing.T) {
	const passes = `{"Action":"pass","Test":"TestA"}`
	tests := shard{name: "s", tests: []string{"TestA"}}
	for name, c := range map[string]struct {
		shard
		suffix, content string
		succeeded       bool
		want            string
	}{
		"a test passes":         {tests, ".events.json", passes, true, "map[TestA:passed]"},
		"a test is cut short":   {tests, ".events.json", `{"Action":"pass","Test":"TestA/b"}{"Act`, false, "map[TestA:failed]"},
		"a subtest is skipped":  {tests, ".events.json", `{"Action":"skip","Test":"TestA/b"}` + passes, true, "map[TestA:passed TestA/b:not run]"},
		"only the run fails":    {tests, ".events.json", passes, false, "map[TestA:passed s:failed]"},
		"a script passes":       {shard{name: "s"}, ".log", "", true, "map[s:passed]"},
		"specs leave no report": {shard{name: "s", part: "1/1"}, ".log", "", true, "map[s:failed]"},
		"specs of every outcome": {
			shard{name: "s", part: "1/1"}, ".specs.json",
			`{"Specs":{"a":{"State":"passed"},"b":{"State":"skipped"},"c":{"Excused":true},"d":{}}}`, false,
			"map[a:passed b:failed c:not run d:failed]",
		},
	} {
		base := filepath.Join(t.TempDir(), "run")
		if err := os.WriteFile(base+c.suffix, []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(c.cases(base, c.succeeded)); got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
