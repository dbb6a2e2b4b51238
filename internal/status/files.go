package status

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"

	"knarr/internal/finding"
	"knarr/internal/host"
	"knarr/internal/options"
	"knarr/internal/registries"
)

func (s *survey) datastore() {
	path := filepath.Join(s.Config.Control.Datastore.Dir, "state.db")
	database, err := os.Stat(path)
	if err != nil {
		if s.State.Running {
			s.Fail("datastore", err.Error(), s.logStep())
		}
		return
	}
	size := database.Size()
	if log, err := os.Stat(path + "-wal"); err == nil {
		size += log.Size()
	}
	free, _, err := host.DiskSpace(path)
	detail := fmt.Sprintf("SQLite, %s; %s free on its disk", finding.Size(size), finding.Size(free))
	if err == nil && free < max(2*size, 1<<30) {
		s.Warn("datastore", detail, "free some space: a full disk stops all writes")
	} else {
		s.Pass("datastore", detail)
	}
}

func (s *survey) certificates() {
	// A start renews those that have less than 120 days left.
	const warningTime = 90 * 24 * time.Hour
	dirs := []string{s.Config.Node.AgentDir()}
	if s.Role == options.Server {
		dirs = append(dirs, s.Config.Control.Runtime.TLSDir)
	}
	var first *x509.Certificate
	var name string
	for _, dir := range dirs {
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			if !strings.HasSuffix(file.Name(), ".crt") {
				continue
			}
			chain, err := cert.CertsFromFile(filepath.Join(dir, file.Name()))
			if err != nil {
				s.Fail("certificates", err.Error(), s.restartStep()+"; it renews all but CAs, which must come from a backup")
			} else if first == nil || chain[0].NotAfter.Before(first.NotAfter) {
				first, name = chain[0], file.Name()
			}
		}
	}
	if first == nil {
		return
	}
	left, next := time.Until(first.NotAfter), s.restartStep()+", which renews it"
	if first.IsCA {
		next = "it is a CA, which knarr does not renew: replace it with one for the same key"
	}
	switch detail := fmt.Sprintf("%s expires first, on %s, in %d days", name, first.NotAfter.Format(time.DateOnly), int(left.Hours()/24)); {
	case left < 0:
		s.Fail("certificates", name+" expired on "+first.NotAfter.Format(time.DateOnly), next)
	case left < warningTime:
		s.Warn("certificates", detail, next)
	default:
		s.Pass("certificates", detail)
	}
}

func (s *survey) registries() {
	if _, err := registries.Read(s.Config.Node.AgentConfig.PrivateRegistry); err != nil {
		s.Fail("registries", err.Error(), "correct it; until then the last good settings apply")
	}
}
