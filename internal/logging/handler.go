// Package logging writes knarr's log, one plain line an event.
package logging

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ComponentKey is the attribute that names a line's source.
const ComponentKey = "component"

// New returns a logger that writes to out, at debug level if asked.
func New(out io.Writer, debug bool) *slog.Logger {
	// The journal stamps each line itself.
	return slog.New(handler{out: out, debug: debug, stamp: os.Getenv("JOURNAL_STREAM") == ""})
}

// For returns a logger whose lines start with a component's name.
func For(log *slog.Logger, component string) *slog.Logger {
	return log.With(ComponentKey, component)
}

// Stages reports start-up progress against one clock shared by all processes.
type Stages struct {
	Log   *slog.Logger
	Start time.Time
}

// Done logs that a stage has finished, with the time since Start.
func (s Stages) Done(format string, values ...any) {
	s.Log.Info(fmt.Sprintf("[%4.1fs] ", time.Since(s.Start).Seconds()) + fmt.Sprintf(format, values...))
}

type handler struct {
	out          io.Writer
	debug, stamp bool
	attrs        []slog.Attr
}

func (h handler) Enabled(_ context.Context, level slog.Level) bool {
	return h.debug || level >= slog.LevelInfo
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h handler) WithGroup(string) slog.Handler { return h }

func (h handler) Handle(_ context.Context, record slog.Record) error {
	var component string
	var details strings.Builder
	add := func(attr slog.Attr) bool {
		if attr.Key == ComponentKey {
			component = attr.Value.String() + ": "
		} else {
			details.WriteString(" " + attr.Key + "=" + quoteIfNeeded(attr.Value.Resolve().String()))
		}
		return true
	}
	for _, attr := range h.attrs {
		add(attr)
	}
	record.Attrs(add)

	var stamp string
	if h.stamp {
		stamp = record.Time.Format(time.DateTime) + " "
	}
	// Indenting keeps text from a user's object from posing as a line of ours.
	message := strings.ReplaceAll(strings.TrimSpace(record.Message), "\n", "\n    ")
	// One write a line, since several processes share the stream.
	_, err := io.WriteString(h.out, stamp+severity(record.Level)+component+message+details.String()+"\n")
	return err
}

func severity(level slog.Level) string {
	switch {
	case level >= slog.LevelError:
		return "error: "
	case level >= slog.LevelWarn:
		return "warning: "
	default:
		return ""
	}
}

func quoteIfNeeded(value string) string {
	if value == "" || strings.ContainsAny(value, " \t\r\n\"") {
		return strconv.Quote(value)
	}
	return value
}
