package daemonargs

import (
	"slices"
	"strings"
	"testing"
	"time"

	"knarr/internal/base/args"
	"knarr/pkg/daemons/config"
)

func withArguments(extra string) *config.Control {
	given := strings.Fields(extra)
	control := config.Control{ExtraAPIArgs: given, ExtraControllerArgs: given, ExtraSchedulerAPIArgs: given}
	control.Runtime.ServiceKey = "/ours"
	control.SetDefaults()
	return &control
}

func TestArgumentsDisplaceDefaults(t *testing.T) {
	for _, test := range []struct {
		daemon func(*config.Control) []string
		// want is all the arguments that start with prefix.
		extra, prefix, want string
	}{
		{APIServer, "", "anonymous", "--anonymous-auth=false"},
		{APIServer, "authentication-config=", "anonymous", "--anonymous-auth=false"},
		{APIServer, "--authentication_config=/f", "anonymous", ""},
		{APIServer, "authentication-config=/f anonymous-auth", "anonymous", "--anonymous-auth=true"},
		{APIServer, "authorization-config=", "authorization-mode", "--authorization-mode=Node,RBAC"},
		{APIServer, "authorization-config=/f authorization-policy-file=/p", "authorization-mode", ""},
		{APIServer, "authorization-policy-file=/f", "authorization-mode", "--authorization-mode=Node,RBAC,ABAC"},
		{
			APIServer, "authorization-webhook-config-file=/f", "authorization-mode",
			"--authorization-mode=Node,RBAC,Webhook",
		},
		{
			APIServer, "authorization-webhook-config-file=/f authorization-mode-=Webhook", "authorization-mode",
			"--authorization-mode=Webhook --authorization-mode=Node,RBAC",
		},
		{
			APIServer, "service-account-signing-endpoint=/s", "service-account-signing",
			"--service-account-signing-endpoint=/s",
		},
		{APIServer, "service-account-signing-endpoint=/s", "service-account-key", ""},
		{
			APIServer, "service-account-signing-key-file=/k", "service-account-key",
			"--service-account-key-file=/ours --service-account-key-file=/k",
		},
		{
			APIServer, "service-account-signing-key-file=/k service-account-key-file=/p", "service-account-key",
			"--service-account-key-file=/p",
		},
		{APIServer, "", "enable-admission", "--enable-admission-plugins=NodeRestriction"},
		{
			APIServer, "enable-admission-plugins=A", "enable-admission",
			"--enable-admission-plugins=A --enable-admission-plugins=NodeRestriction",
		},
		{
			APIServer, "enable-admission-plugins=A,NodeRestriction", "enable-admission",
			"--enable-admission-plugins=A,NodeRestriction",
		},
		{APIServer, "disable-admission-plugins=A,NodeRestriction", "enable-admission", ""},
		{APIServer, "admission-control=A", "enable-admission", ""},
		{APIServer, "admission-control=A", "admission", "--admission-control=A --admission-control=NodeRestriction"},
		{APIServer, "admission-control-config-file=/f", "admission", "--admission-control-config-file=/f"},
		{
			ControllerManager, "cluster-signing-cert-file=/c cluster-signing-key-file=/k", "cluster-signing",
			"--cluster-signing-cert-file=/c --cluster-signing-key-file=/k",
		},
		{
			ControllerManager, "leader-elect-lease-duration=1m", "leader-elect-re",
			"--leader-elect-renew-deadline=7s --leader-elect-retry-period=1.5s",
		},
		{Scheduler, "config=/f", "leader-elect", "--leader-elect=false"},
	} {
		got := slices.DeleteFunc(test.daemon(withArguments(test.extra)),
			func(text string) bool { return !strings.HasPrefix(text, "--"+test.prefix) })
		if strings.Join(got, " ") != test.want {
			t.Errorf("%q gives %q, want %q", test.extra, got, test.want)
		}
	}
}

func TestElectionTimesStayInOrder(t *testing.T) {
	for _, extra := range []string{
		"", "lease-duration=5s", "lease-duration=7s", "renew-deadline=10s", "renew-deadline=1s",
		"renew-deadline=107s", "retry-period=26s",
		"lease-duration=137s retry-period=26s", "lease-duration=2s renew-deadline=1s",
		"renew-deadline=40s retry-period=10s",
	} {
		for _, daemon := range []func(*config.Control) []string{ControllerManager, Scheduler} {
			flags := strings.NewReplacer("lease-", "leader-elect-lease-", "renew-",
				"leader-elect-renew-", "retry-", "leader-elect-retry-")
			arguments := daemon(withArguments(flags.Replace(extra)))
			get := func(name string) time.Duration {
				duration, _ := time.ParseDuration(args.Value(arguments, flags.Replace(name)))
				return duration
			}
			lease, renew, retry := get("lease-duration"), get("renew-deadline"), get("retry-period")
			if lease <= renew || renew <= retry*12/10 || retry <= 0 {
				t.Errorf("%q gives a lease of %s, a deadline of %s and retries every %s", extra, lease, renew, retry)
			}
		}
	}
}
