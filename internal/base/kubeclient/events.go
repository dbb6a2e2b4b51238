package kubeclient

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

// Events returns a recorder for the built-in kinds, which lasts as long as ctx.
func Events(ctx context.Context, client kubernetes.Interface, component string) record.EventRecorder {
	return EventsFor(ctx, client, scheme.Scheme, corev1.EventSource{Component: component})
}

// EventsFor is Events for the kinds of another scheme.
func EventsFor(
	ctx context.Context, client kubernetes.Interface, kinds *runtime.Scheme, source corev1.EventSource,
) record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return broadcaster.NewRecorder(kinds, source)
}
