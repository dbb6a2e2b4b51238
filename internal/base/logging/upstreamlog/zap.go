package upstreamlog

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Zap returns a logger for etcd that writes through u.
func (u *Upstream) Zap() *zap.Logger { return zap.New(zapCore{u}) }

type zapCore struct{ upstream *Upstream }

func (c zapCore) Enabled(level zapcore.Level) bool {
	return level >= zapcore.ErrorLevel || c.upstream.verbose && level >= zapcore.InfoLevel
}

// With drops the fields, which only repeat the member's identity.
func (c zapCore) With([]zapcore.Field) zapcore.Core { return c }

func (c zapCore) Sync() error { return nil }

func (c zapCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c zapCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	values := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(values)
	}
	message := entry.Message
	var details []any
	for _, key := range slices.Sorted(maps.Keys(values.Fields)) {
		if key == "error" {
			message += fmt.Sprint(": ", values.Fields[key])
		} else {
			details = append(details, key, withoutStoredValues(fmt.Sprint(values.Fields[key])))
		}
	}
	level := slog.LevelInfo
	if entry.Level >= zapcore.ErrorLevel {
		level = slog.LevelError
	}
	c.upstream.record(level, "etcd", message, details)
	return nil
}
