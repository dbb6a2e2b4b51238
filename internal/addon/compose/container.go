package compose

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"knarr/internal/addon/podsettings"
	"knarr/internal/base/oci"
)

func (t *translation) container(p *pod, s *service) corev1.Container {
	c := corev1.Container{
		Name: safeName(s.Name), Image: s.Image, ImagePullPolicy: t.pullPolicy(s),
		Command: literal(s.Entrypoint), Args: literal(s.Command), WorkingDir: s.WorkingDir, TTY: s.Tty, Stdin: s.StdinOpen,
		Env: t.environment(p, s), Resources: t.resources(s), SecurityContext: t.security(s),
	}
	if _, err := oci.FullName(s.Image); err != nil {
		t.fail(s.entry, "image", "the service needs the name of an image, such as nginx:1.29")
	}
	clearsEntrypoint := s.Entrypoint != nil && len(s.Entrypoint) == 0
	clearsCommand := s.Command != nil && len(s.Command) == 0
	switch {
	case clearsEntrypoint && len(s.Command) == 0:
		t.fail(s.entry, "entrypoint", "Kubernetes cannot drop an image's entrypoint and keep its command: add command")
	case clearsEntrypoint:
		c.Command, c.Args = c.Args, nil
	case clearsCommand && s.Entrypoint == nil:
		t.fail(s.entry, "command", "Kubernetes cannot drop an image's command and keep its entrypoint: add entrypoint")
	}
	if !slices.Contains([]string{"", "TERM", "15"}, strings.TrimPrefix(s.StopSignal, "SIG")) {
		t.fail(s.entry, "stop_signal", "Kubernetes sends the image's own signal, or else SIGTERM: remove it")
	}
	if s.Logging != nil && !slices.Contains([]string{"", "json-file", "local"}, s.Logging.Driver) {
		t.fail(s.entry, "logging.driver", "the kubelet keeps the logs in files, for `knarr kubectl logs`: remove it")
	}
	t.addProbes(&c, s)
	t.addMounts(p, s, &c)
	return c
}

// literal keeps Kubernetes from expanding $(NAME), and from turning $$ into $.
func literal(words []string) (escaped []string) {
	for _, word := range words {
		escaped = append(escaped, podsettings.Literal(word))
	}
	return escaped
}

// pullPolicy is always explicit, since Kubernetes would pull a :latest image at every start.
func (t *translation) pullPolicy(s *service) corev1.PullPolicy {
	switch s.PullPolicy {
	case types.PullPolicyAlways:
		return corev1.PullAlways
	case types.PullPolicyNever:
		return corev1.PullNever
	case "", types.PullPolicyMissing, types.PullPolicyIfNotPresent:
	default:
		t.fail(s.entry, "pull_policy", "it must be always, never or missing")
	}
	return corev1.PullIfNotPresent
}

// environment puts all values into a Secret. That keeps them out of diffs, and Kubernetes expands nothing in them.
func (t *translation) environment(p *pod, s *service) (env []corev1.EnvVar) {
	values, known := map[string]string{}, s.Environment.ToMapping()
	maps.Copy(known, s.entry.scope.variables)
	for _, file := range s.EnvFiles {
		t.refuseWritable(s.entry, "env_file", file.Path)
		err := t.readEnv(s.entry.at("env_file"), file.Path, values, known)
		if err != nil && (bool(file.Required) || !errors.Is(err, fs.ErrNotExist)) {
			t.fail(s.entry, "env_file", "cannot read %s: %v", file.Path, err)
		}
	}
	for name, value := range s.Environment {
		inherited, isSet := s.entry.scope.variables[name]
		switch {
		case value != nil:
			values[name] = *value
		case isSet:
			values[name] = inherited
		default:
			delete(values, name)
		}
	}
	secret := &corev1.Secret{ObjectMeta: t.meta(t.objectName(s.Name, "env")), Data: map[string][]byte{}}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if len(validation.IsRelaxedEnvVarName(name)) > 0 {
			t.fail(s.entry, "environment", "a variable's name is empty, or has characters other than ASCII")
		}
		variable, key := corev1.EnvVar{Name: name}, name
		if len(validation.IsConfigMapKey(key)) > 0 {
			key = digest(name)
		}
		if values[name] != "" {
			secret.Data[key] = []byte(values[name])
			variable.ValueFrom = &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{Key: key}}
			variable.ValueFrom.SecretKeyRef.Name = secret.Name
		}
		env = append(env, variable)
	}
	if len(secret.Data) > 0 {
		p.inputs = append(p.inputs, digest(encoded(secret.Data)))
		t.add(s.entry.at("environment"), secret)
	}
	return env
}

func (t *translation) resources(s *service) corev1.ResourceRequirements {
	var limits, reservations types.Resource
	if s.Deploy != nil {
		limits = *cmp.Or(s.Deploy.Resources.Limits, &limits)
		reservations = *cmp.Or(s.Deploy.Resources.Reservations, &reservations)
	}
	either := func(key string, own, deploy int64) int64 {
		if own < 0 || deploy < 0 || own != 0 && deploy != 0 && own != deploy {
			t.fail(s.entry, key, "it is negative, or differs from its counterpart in deploy.resources")
		}
		return cmp.Or(own, deploy)
	}
	millis := func(cpus float32) int64 { return int64(math.Round(float64(cpus) * 1000)) }
	result := corev1.ResourceRequirements{Limits: corev1.ResourceList{}, Requests: corev1.ResourceList{}}
	set := func(name corev1.ResourceName, limit, request *resource.Quantity) {
		if !limit.IsZero() {
			result.Limits[name] = *limit
		}
		// With no request Kubernetes would reserve the whole limit, which Docker does not.
		if !limit.IsZero() || !request.IsZero() {
			result.Requests[name] = *request
		}
	}
	set(corev1.ResourceCPU,
		resource.NewMilliQuantity(either("cpus", millis(s.CPUS), millis(limits.NanoCPUs.Value())), resource.DecimalSI),
		resource.NewMilliQuantity(millis(reservations.NanoCPUs.Value()), resource.DecimalSI))
	set(corev1.ResourceMemory, size(either("mem_limit", int64(s.MemLimit), int64(limits.MemoryBytes))),
		size(either("mem_reservation", int64(s.MemReservation), int64(reservations.MemoryBytes))))
	return result
}

func size(bytes int64) *resource.Quantity { return resource.NewQuantity(bytes, resource.BinarySI) }

func (s *service) hasHealthCheck() bool {
	check := s.HealthCheck
	return check != nil && !check.Disable && len(check.Test) > 0 && check.Test[0] != "NONE"
}

// addProbes adds no probe that restarts a container, since Docker only reports that one is unhealthy.
func (t *translation) addProbes(c *corev1.Container, s *service) {
	check := s.HealthCheck
	if !s.hasHealthCheck() {
		if check != nil && !check.Disable && len(check.Test) == 0 {
			t.note("%s has no health check, since Kubernetes does not run an image's own: add healthcheck.test", s.Name)
		}
		return
	}
	command := check.Test[1:]
	if len(command) == 0 || check.Test[0] != "CMD" && check.Test[0] != "CMD-SHELL" {
		t.fail(s.entry, "healthcheck.test", "a list must be CMD or CMD-SHELL and then the command, or else NONE")
	}
	if check.Test[0] == "CMD-SHELL" {
		command = append([]string{"/bin/sh", "-c"}, command...)
	}
	c.ReadinessProbe = &corev1.Probe{
		ProbeHandler:   corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: literal(command)}},
		PeriodSeconds:  max(seconds(check.Interval, 30*time.Second), 1),
		TimeoutSeconds: max(seconds(check.Timeout, 30*time.Second), 1),
	}
	if check.Retries != nil {
		c.ReadinessProbe.FailureThreshold = int32(min(*check.Retries, math.MaxInt32))
	}
	// Until its first success a container is checked often, and for as long as that takes.
	c.StartupProbe = c.ReadinessProbe.DeepCopy()
	c.StartupProbe.FailureThreshold = math.MaxInt32
	c.StartupProbe.PeriodSeconds = max(min(seconds(check.StartInterval, 5*time.Second), c.ReadinessProbe.PeriodSeconds), 1)
}

// seconds rounds up.
func seconds(given *types.Duration, fallback time.Duration) int32 {
	if given != nil {
		fallback = time.Duration(*given)
	}
	return int32(min(max(math.Ceil(fallback.Seconds()), 0), math.MaxInt32))
}
