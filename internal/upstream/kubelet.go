package upstream

import (
	"context"
	"flag"

	"github.com/go-logr/logr"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kubelet/app"
)

// KubeletLogFormat is the kubelet logging format that keeps the process's logger.
const KubeletLogFormat = "knarr"

type currentLogger struct{ logger logr.Logger }

func (c currentLogger) Create(
	logsapi.LoggingConfiguration, logsapi.LoggingOptions,
) (logr.Logger, logsapi.RuntimeControl) {
	return c.logger, logsapi.RuntimeControl{}
}

// ObserveRuntime names the socket at which cAdvisor asks containerd for each container's name, image
// and network. Call it before the kubelet runs, which has no setting for this.
func ObserveRuntime(socket string) error { return flag.Set("containerd", socket) }

// NewKubelet returns the function that runs the kubelet until SIGTERM. Call it before
// any other daemon parses flags, which closes the list of logging formats.
func NewKubelet(arguments []string) (run func(context.Context) error, err error) {
	logger := currentLogger{klog.Background()}
	if err := logsapi.RegisterLogFormat(KubeletLogFormat, logger, logsapi.LoggingStableOptions); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		// Only the command can load configuration drop-ins.
		command := app.NewKubeletCommand(ctx)
		return command.RunE(command, arguments)
	}, nil
}
