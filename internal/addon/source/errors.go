package source

import "fmt"

// Error is a fault at a place in a file.
type Error struct {
	Position Position
	Cause    error
}

func (e *Error) Error() string { return e.Position.String() + ": " + e.Cause.Error() }

func (e *Error) Unwrap() error { return e.Cause }

func (p Position) errorf(format string, args ...any) error {
	return &Error{p, fmt.Errorf(format, args...)}
}

func (p Position) onLine(line int) Position {
	p.Line = line
	return p
}
