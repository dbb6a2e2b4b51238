package main

import (
	"fmt"
	"os"
)

// session stands in for a test: it gives the lab a place to report and clean up.
type session struct {
	cleanups []func()
	failed   bool
}

func (*session) Helper() {}

func (*session) Name() string { return "demo" }

func (s *session) Failed() bool { return s.failed }

func (s *session) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (*session) Logf(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "demo:", fmt.Sprintf(format, args...))
}

func (s *session) Errorf(format string, args ...any) {
	s.failed = true
	s.Logf(format, args...)
}

func (s *session) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	s.exit(1)
}

// exit runs each clean-up once, newest first, and ends the program.
func (s *session) exit(code int) {
	for len(s.cleanups) > 0 {
		last := len(s.cleanups) - 1
		cleanup := s.cleanups[last]
		s.cleanups = s.cleanups[:last]
		cleanup()
	}
	if s.failed {
		code = 1
	}
	os.Exit(code)
}
