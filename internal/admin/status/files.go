package status

import (
	"fmt"
	"time"

	"knarr/internal/node/runtime/registries"
)

func (s *survey) certificates() {
	all := s.Host.Certificates()
	for _, c := range all {
		switch {
		case c.Problem == "":
		case c.IsCA:
			s.Warn("certificates", c.Name+" "+c.Problem, "it is your own CA, which knarr does not renew: replace it with one for the same key")
		case c.Usable:
			s.Warn("certificates", c.Name+" "+c.Problem, s.logStep())
		default:
			s.Fail("certificates", c.Name+" "+c.Problem, "check the clock; then "+s.restartStep()+", which renews it")
			return
		}
	}
	if len(all) > 0 && all[0].Problem == "" {
		first := all[0]
		s.Pass("certificates", fmt.Sprintf("%s expires first, on %s, in %d days", first.Name, first.Expires.Format(time.DateOnly), int(time.Until(first.Expires).Hours()/24)))
	}
}

func (s *survey) registries() {
	if _, err := registries.Read(s.Config.Node.AgentConfig.PrivateRegistry); err != nil {
		s.Fail("registries", err.Error(), "correct it; until then the last good settings apply")
	}
}
