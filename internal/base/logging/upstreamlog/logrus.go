package upstreamlog

import (
	"fmt"
	"io"
	"log/slog"
	"maps"
	"regexp"
	"slices"

	"github.com/sirupsen/logrus"
)

// CaptureLogrus routes the output of containerd, kine and wrangler through u.
func (u *Upstream) CaptureLogrus() {
	logrus.SetOutput(io.Discard)
	logrus.AddHook(logrusHook{u})
	if !u.verbose {
		logrus.SetLevel(logrus.ErrorLevel)
	}
}

type logrusHook struct{ upstream *Upstream }

func (logrusHook) Levels() []logrus.Level { return logrus.AllLevels }

func (h logrusHook) Fire(entry *logrus.Entry) error {
	level := slog.LevelInfo
	switch {
	case entry.Level <= logrus.ErrorLevel:
		level = slog.LevelError
	case entry.Level == logrus.WarnLevel:
		level = slog.LevelWarn
	}
	message := withoutStoredValues(entry.Message)
	var details []any
	for _, key := range slices.Sorted(maps.Keys(entry.Data)) {
		if key == logrus.ErrorKey {
			message += fmt.Sprint(": ", entry.Data[key])
		} else {
			details = append(details, key, entry.Data[key])
		}
	}
	h.upstream.record(level, "", message, details)
	return nil
}

// storedValue is how kine quotes the object of a write that failed, a Secret too.
var storedValue = regexp.MustCompile(`value:\s*"(?:[^"\\]|\\.)*"`)

func withoutStoredValues(message string) string {
	return storedValue.ReplaceAllString(message, "value:...")
}
