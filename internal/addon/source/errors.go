package source

import "fmt"

func (p Position) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

func (p Position) onLine(line int) Position {
	p.Line = line
	return p
}
