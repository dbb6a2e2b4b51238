package status

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// Level says how much a finding matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Failure Level = "failure"
)

// Finding is one thing that was looked at.
type Finding struct {
	Topic  string `json:"topic"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	// Next is what to do about it, perhaps in several lines.
	Next string `json:"next,omitempty"`
}

// Findings collects findings.
type Findings []Finding

// Pass adds something that is as it should be.
func (l *Findings) Pass(topic, detail string) { *l = append(*l, Finding{topic, OK, detail, ""}) }

// Warn adds something that may need attention.
func (l *Findings) Warn(topic, detail, next string) {
	*l = append(*l, Finding{topic, Warning, detail, next})
}

// Fail adds something that is wrong.
func (l *Findings) Fail(topic, detail, next string) {
	*l = append(*l, Finding{topic, Failure, detail, next})
}

// Sort puts failures first and warnings next, and otherwise keeps the order.
func (l *Findings) Sort() {
	order := []Level{Failure, Warning, OK}
	slices.SortStableFunc(*l, func(a, b Finding) int {
		return slices.Index(order, a.Level) - slices.Index(order, b.Level)
	})
}

// Failed reports whether anything is wrong.
func (l *Findings) Failed() bool {
	return slices.ContainsFunc(*l, func(f Finding) bool { return f.Level == Failure })
}

// Print writes a line for each finding, in colour only on a terminal.
func (l *Findings) Print(out io.Writer) error {
	file, isFile := out.(*os.File)
	coloured := isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	const indent = "\n                    "
	var text strings.Builder
	for _, f := range *l {
		label, colour := "ok  ", 32
		switch f.Level {
		case Warning:
			label, colour = "warn", 33
		case Failure:
			label, colour = "FAIL", 31
		case OK:
		}
		if coloured {
			label = fmt.Sprintf("\x1b[%dm%s\x1b[0m", colour, label)
		}
		body := f.Detail
		if f.Next != "" {
			body += "\n-> " + strings.ReplaceAll(f.Next, "\n", "\n   ")
		}
		fmt.Fprintf(&text, "%s  %-13s %s\n", label, f.Topic, strings.ReplaceAll(printable(body), "\n", indent))
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// printable keeps text from the cluster from steering the terminal.
func printable(text string) string {
	return strings.Map(func(char rune) rune {
		if unicode.IsControl(char) && char != '\n' {
			return ' '
		}
		return char
	}, text)
}
