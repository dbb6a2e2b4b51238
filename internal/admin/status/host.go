package status

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"knarr/internal/host"
	"knarr/internal/node/daemonargs"
	"knarr/internal/node/runtime/registries"
)

const freeSpaceStep = "free some space: the node takes pods again within a minute"

// nodeDisks looks for itself, since a full disk may keep the Node's own report from being stored.
func (s *survey) nodeDisks() {
	const leastBytes, leastInodes = 16 << 20, 100
	cfg := s.InUse()
	if cfg.Control.DisableAgent {
		return
	}
	for _, dir := range []string{cfg.Node.Containerd.Root, daemonargs.KubeletRoot(&cfg.Node.AgentConfig)} {
		if free, total, err := host.DiskSpace(dir); err == nil && total > 0 && free < leastBytes {
			s.Fail("disk", fmt.Sprintf("the disk of %s is full (%s free), "+
				"so pods are evicted and new ones do not start", dir, host.FormatSize(free)), freeSpaceStep)
			return
		}
		// A file system with no fixed number of inodes reports none at all.
		var disk unix.Statfs_t
		if unix.Statfs(dir, &disk) == nil && disk.Files > 0 && disk.Ffree < leastInodes {
			s.Fail("disk", "the disk of "+dir+" has run out of inodes, so new pods do not start",
				"delete files that you do not need; du --inodes -x finds them")
			return
		}
	}
}

func (s *survey) certificates() {
	all := s.Certificates()
	for _, c := range all {
		switch {
		case c.Problem == "":
		case c.IsCA:
			s.Warn("certificates", c.Name+" "+c.Problem,
				"it is your own CA, which knarr does not renew: replace it with one for the same key")
		case c.Usable:
			s.Warn("certificates", c.Name+" "+c.Problem, s.logStep())
		default:
			s.Fail("certificates", c.Name+" "+c.Problem, "check the clock; then "+s.restartStep()+", which renews it")
			return
		}
	}
	if len(all) > 0 && all[0].Problem == "" {
		first := all[0]
		s.Pass("certificates", fmt.Sprintf("%s expires first, on %s, in %d days", first.Name,
			first.Expires.Format(time.DateOnly), int(time.Until(first.Expires).Hours()/24)))
	}
}

func (s *survey) registries() {
	if _, err := registries.Read(s.Config.Node.AgentConfig.PrivateRegistry); err != nil {
		s.Fail("registries", err.Error(), "correct it; until then the last good settings apply")
	}
}
