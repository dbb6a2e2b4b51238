package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"
)

// fakeKnarr returns a program that runs its standard input as a shell script, with the arguments of a child.
func fakeKnarr(t *testing.T) string {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("knarr", []byte("#!/bin/sh\neval \"$(cat)\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return "./knarr"
}

func TestChildrenStartInOrderAndStopInReverse(t *testing.T) {
	// The child blocks on a pipe that nothing writes to, until SIGTERM.
	const script = `mkfifo $2; cat $2 >/dev/null 2>&1 3>&- &
		trap 'echo stop $2 >>log; kill -9 $!; exit' TERM
		echo $1 $2 $V >>log; echo '{"Ready":true}' >&3; wait`
	plan := Plan{Input: []byte(script), Children: []Child{
		{Name: "a", StopTimeout: time.Minute, Env: []string{"V=1"}},
		{Name: "b", StopTimeout: time.Minute, Env: []string{"V=2"}, After: []string{"a"}},
	}}
	ctx, stop := context.WithCancel(t.Context())
	err := Supervisor{Log: slog.New(slog.DiscardHandler), Binary: fakeKnarr(t)}.Run(ctx, plan, stop)
	log, _ := os.ReadFile("log")
	if !errors.Is(err, context.Canceled) || string(log) != "child a 1\nchild b 2\nstop b\nstop a\n" {
		t.Errorf("got %v, after:\n%s", err, log)
	}
}

type exits struct {
	noObserver
	reasons []string
}

func (e *exits) ChildHasEnded(_, reason string) { e.reasons = append(e.reasons, reason) }

func TestHowAPlanEnds(t *testing.T) {
	const outdated = `{"Error":"new settings","Outdated":true}`
	for name, c := range map[string]struct{ firstRun, laterRuns, want, exits string }{
		"a permanent error": {`{"Error":"bad flag","Permanent":true}`, "", "a: bad flag", "bad flag"},
		"failed starts":     {`{"Error":"x"}`, `{"Error":"y"}`, "a: y", "x y y"},
		"an outdated plan":  {outdated, "", "new settings", ""},
		"a reload":          {`{"Error":"new key","Reload":true}`, outdated, "new settings", ""},
		"a permanent error after it was ready": {
			`{"Ready":true}{"Error":"x","Permanent":true}`, outdated, "new settings", "x",
		},
	} {
		script := fmt.Sprintf("if [ -e ran ]; then echo '%s'; else : >ran; echo '%s'; fi >&3", c.laterRuns, c.firstRun)
		var seen exits
		sup := Supervisor{Log: slog.New(slog.DiscardHandler), Binary: fakeKnarr(t), Observer: &seen}
		err := sup.Run(t.Context(), Plan{Input: []byte(script), Children: []Child{{Name: "a"}}}, func() {})
		if fmt.Sprint(err) != c.want || strings.Join(seen.reasons, " ") != c.exits {
			t.Errorf("%s: got %v, after %q", name, err, seen.reasons)
		}
	}
}

func TestAChildKeepsItsFormatInAPlan(t *testing.T) {
	const want = `{"Name":"a","Env":["V=1"],"After":["b"],"StopTimeout":5,"KillUntilReady":true,"HideEtcdClient":true}`
	got, err := json.Marshal(Child{"a", []string{"V=1"}, []string{"b"}, 5, true, true})
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}
