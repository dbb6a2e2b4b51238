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
	"unicode"
)

// ComponentKey is the attribute that names a line's source.
const ComponentKey = "component"

// New returns a logger that writes to out, at debug level if asked. Otherwise it shows
// each warning and error at most once a minute.
func New(out io.Writer, debug bool) *slog.Logger {
	// The journal stamps each line itself.
	return slog.New(handler{out: out, debug: debug, stamp: os.Getenv("JOURNAL_STREAM") == "", repeats: NewRepeats()})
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
	repeats      *Repeats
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
	line := severity(record.Level) + component + message + details.String()
	if record.Level >= slog.LevelWarn && !h.debug && h.isRepeat(line, record.Time) {
		return nil
	}
	// One write a line, since several processes share the stream.
	_, err := io.WriteString(h.out, stamp+line+"\n")
	return err
}

func (h handler) isRepeat(line string, now time.Time) bool {
	if DiskFault(line) != "" {
		line = Shape(line)
	}
	return !h.repeats.Due(line, now)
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

// OneLine replaces control characters with spaces, so that text from a node or a pod cannot steer a terminal.
func OneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}

func quoteIfNeeded(value string) string {
	if value == "" || strings.ContainsAny(value, " \t\r\n\"") {
		return strconv.Quote(value)
	}
	return value
}
