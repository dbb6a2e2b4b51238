package upstream

import (
	"context"
	"errors"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
)

// NewScheduler is NewManager for the scheduler.
func NewScheduler(arguments []string, shared *SharedInformers) (run func(context.Context) error, err error) {
	parsed := options.NewOptions()
	flags, err := parseFlags(SchedulerName, parsed.Flags.FlagSets, arguments)
	if err != nil {
		return nil, err
	}
	release, err := fillConfig(flags, map[string]string{
		"kubeconfig":     "clientConnection.kubeconfig",
		"kube-api-qps":   "clientConnection.qps",
		"kube-api-burst": "clientConnection.burst",
		"profiling":      "enableProfiling",
	})
	if err != nil {
		return nil, err
	}
	parsed.InformerName, err = cache.NewInformerName(SchedulerName)
	return func(ctx context.Context) error {
		defer release()
		return runScheduler(ctx, parsed, shared)
	}, err
}

// runScheduler stands in for upstream's Setup, which uses its informers as soon as it has made them.
func runScheduler(ctx context.Context, parsed *options.Options, shared *SharedInformers) (err error) {
	parsed.ComponentConfig, err = latest.Default()
	if err != nil {
		return err
	}
	if err := errors.Join(parsed.Validate()...); err != nil {
		return err
	}
	incomplete, err := parsed.Config(ctx)
	if err != nil {
		return err
	}
	c := incomplete.Complete()
	// The factory already has its informer of pods, which leaves out those that have ended.
	shared.lend(c.InformerFactory, c.KubeConfig.Host, 0)

	settings := &c.ComponentConfig
	var profiles []config.KubeSchedulerProfile
	recorder := func(name string) events.EventRecorderLogger { return c.EventBroadcaster.NewRecorder(name) }
	instance, err := scheduler.New(ctx, c.Client, c.InformerFactory, c.DynInformerFactory, recorder,
		scheduler.WithKubeConfig(c.KubeConfig),
		scheduler.WithComponentConfigVersion(settings.APIVersion),
		scheduler.WithProfiles(settings.Profiles...),
		scheduler.WithExtenders(settings.Extenders...),
		scheduler.WithParallelism(settings.Parallelism),
		scheduler.WithPercentageOfNodesToScore(settings.PercentageOfNodesToScore),
		scheduler.WithPodInitialBackoffSeconds(settings.PodInitialBackoffSeconds),
		scheduler.WithPodMaxBackoffSeconds(settings.PodMaxBackoffSeconds),
		scheduler.WithPodMaxInUnschedulablePodsDuration(c.PodMaxInUnschedulablePodsDuration),
		scheduler.WithBuildFrameworkCapturer(func(p config.KubeSchedulerProfile) { profiles = append(profiles, p) }),
	)
	if err != nil {
		return err
	}
	if err := options.LogOrWriteConfig(klog.FromContext(ctx), parsed.WriteConfigTo, settings, profiles); err != nil {
		return err
	}
	return app.Run(ctx, &c, instance)
}
