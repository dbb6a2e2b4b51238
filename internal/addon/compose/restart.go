package compose

import (
	"math"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"knarr/internal/protocol/composehelper"
)

// restartPolicy returns "" for a service that states none. retries is how often a failed run is repeated.
func (t *translation) restartPolicy(s *service) (policy string, retries int32) {
	path := "restart"
	policy, count, limited := strings.Cut(s.Restart, ":")
	if s.Deploy != nil && s.Deploy.RestartPolicy != nil {
		path, policy = "deploy.restart_policy", s.Deploy.RestartPolicy.Condition
		attempts := s.Deploy.RestartPolicy.MaxAttempts
		limited = attempts != nil
		if limited {
			count = strconv.FormatUint(*attempts, 10)
		}
	}
	switch policy {
	case "":
		return "", 0
	case types.RestartPolicyNo, "none", "false":
		return types.RestartPolicyNo, 0
	case types.RestartPolicyAlways, types.RestartPolicyUnlessStopped, "any":
		return types.RestartPolicyAlways, 0
	case types.RestartPolicyOnFailure:
		number, err := strconv.ParseUint(count, 10, 31)
		if !limited || err == nil && number == 0 {
			return policy, math.MaxInt32
		}
		if err == nil {
			return policy, int32(number)
		}
	}
	t.fail(s.entry, path, `it must be "no", always, unless-stopped, on-failure or on-failure:NUMBER`)
	return "", 0
}

// isOneShot tells a task from a server. Most files state no policy for their servers, and some state
// one that suits a task, so the policy alone does not decide.
func (t *translation) isOneShot(s *service) bool {
	policy, _ := t.restartPolicy(s)
	mode := ""
	if s.Deploy != nil {
		mode = s.Deploy.Mode
	}
	if mode != "" && mode != "replicated" && mode != "replicated-job" {
		t.fail(s.entry, "deploy.mode", "it must be replicated or replicated-job")
	}
	if mode == "replicated-job" || t.awaited(s, composehelper.Completed) {
		if policy == types.RestartPolicyAlways {
			t.fail(s.entry, "restart", "the service must complete, so it cannot always restart: use on-failure")
		}
		return true
	}
	serves := len(s.Ports)+len(s.Expose) > 0 || s.hasHealthCheck() || t.awaited(s)
	return !serves && (policy == types.RestartPolicyNo || policy == types.RestartPolicyOnFailure)
}
