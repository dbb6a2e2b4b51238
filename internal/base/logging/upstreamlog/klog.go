package upstreamlog

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"knarr/internal/base/logging"
)

// CaptureKlog routes the process's klog output through u.
func (u *Upstream) CaptureKlog(verbosity int, vmodule string) error {
	sink := &klogSink{upstream: u}
	klog.SetLoggerWithOptions(logr.New(sink), klog.ContextualLogger(true), klog.WriteKlogBuffer(sink.WriteKlogBuffer))
	flags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(flags)
	return errors.Join(flags.Set("v", strconv.Itoa(verbosity)), flags.Set("vmodule", vmodule))
}

// Named returns a context whose klog output carries a component's name.
func Named(ctx context.Context, component string) context.Context {
	return klog.NewContext(ctx, klog.Background().WithValues(logging.ComponentKey, componentName(component)))
}

// componentName tells our name apart from upstream's own "component" values.
type componentName string

type klogSink struct {
	upstream  *Upstream
	component string
	details   []any
	callDepth int
}

func (s *klogSink) Init(info logr.RuntimeInfo) { s.callDepth = info.CallDepth }

func (s *klogSink) Enabled(level int) bool {
	// The kubelet tells of evictions at level 0.
	return level == 0 || s.upstream.verbose && klog.VDepth(s.callDepth+1, klog.Level(level)).Enabled()
}

func (s *klogSink) Info(_ int, message string, details ...any) {
	if s.upstream.verbose || strings.HasPrefix(message, evictionPrefix) {
		s.upstream.record(slog.LevelInfo, s.component, message, slices.Concat(s.details, details))
	}
}

func (s *klogSink) Error(err error, message string, details ...any) {
	if err != nil {
		message += ": " + err.Error()
	}
	s.upstream.record(slog.LevelError, s.component, message, slices.Concat(s.details, details))
}

func (s *klogSink) WithValues(details ...any) logr.LogSink {
	derived := *s
	if len(details) == 2 {
		if name, ours := details[1].(componentName); ours {
			derived.component = string(name)
			return &derived
		}
	}
	derived.details = slices.Concat(s.details, details)
	return &derived
}

func (s *klogSink) WithName(string) logr.LogSink { return s }

func (s *klogSink) WithCallDepth(depth int) logr.LogSink {
	derived := *s
	derived.callDepth += depth
	return &derived
}

// WriteKlogBuffer takes klog's unstructured lines, which would otherwise arrive
// with warnings and fatal errors alike marked as information.
func (s *klogSink) WriteKlogBuffer(line []byte) {
	header, message, _ := strings.Cut(string(line), "] ")
	switch {
	case strings.HasPrefix(header, "F"):
		logging.For(s.upstream.log, cmp.Or(s.component, s.upstream.callingComponent())).Error(message)
	case strings.HasPrefix(header, "E"):
		s.upstream.record(slog.LevelError, s.component, message, nil)
	case strings.HasPrefix(header, "W"):
		s.upstream.record(slog.LevelWarn, s.component, message, nil)
	default:
		s.upstream.record(slog.LevelInfo, s.component, message, nil)
	}
}
