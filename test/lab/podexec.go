package lab

import (
	"context"
	"errors"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	clientspdy "k8s.io/client-go/transport/spdy"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// Exec is Run inside the pod's first container.
func (p *Pod) Exec(args ...string) string {
	p.server.t.Helper()
	return mustSucceed(p.server.t, p.TryExec(args...))
}

// TryExec is TryRun inside the pod's first container.
func (p *Pod) TryExec(args ...string) Result {
	var stdout, stderr strings.Builder
	executor, err := p.executor(args)
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), patience())
		defer cancel()
		err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr})
	}
	code := 0
	if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
		code = exit.Code
	} else if err != nil {
		code = -1
	}
	return newResult("pod "+p.Name, args, stdout.String(), stderr.String(), code, err)
}

// executor builds its own transport because client-go's would dial from the
// machine's network.
func (p *Pod) executor(args []string) (remotecommand.Executor, error) {
	config := p.server.RESTConfig()
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	upgrader, err := spdy.NewRoundTripperWithConfig(spdy.RoundTripperConfig{
		UpgradeTransport: &http.Transport{DialContext: p.server.Dial, TLSClientConfig: tlsConfig},
	})
	if err != nil {
		return nil, err
	}
	transport, err := rest.HTTPWrappersForConfig(config, upgrader)
	if err != nil {
		return nil, err
	}
	options := &corev1.PodExecOptions{Container: p.Spec.Containers[0].Name, Command: args, Stdout: true, Stderr: true}
	url := p.client.CoreV1().RESTClient().Post().
		Namespace(p.Namespace).Resource("pods").Name(p.Name).SubResource("exec").
		VersionedParams(options, scheme.ParameterCodec).URL()
	return remotecommand.NewSPDYExecutorForTransports(transport, clientspdy.NewUpgraderForStreaming(upgrader),
		http.MethodPost, url)
}
