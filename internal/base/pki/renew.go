package pki

import (
	"context"
	"crypto/x509"
	"log/slog"
	"time"

	"knarr/internal/base/retry"
)

// Lifetime returns how long a leaf certificate was issued for, without the backdating.
func Lifetime(cert *x509.Certificate) time.Duration {
	return cert.NotAfter.Sub(cert.NotBefore) - Backdate
}

// IsDue reports whether a leaf is in the last third of its life, or outside it.
func IsDue(cert *x509.Certificate) bool {
	return time.Until(cert.NotAfter) < Lifetime(cert)/3 || time.Now().Before(cert.NotBefore)
}

// CheckInterval leaves a renewal several tries, and its users time to notice.
func CheckInterval(lifetime time.Duration) time.Duration { return min(lifetime/12, time.Hour) }

// KeepRenewing calls renewDue regularly, until ctx ends.
func KeepRenewing(ctx context.Context, log *slog.Logger, lifetime time.Duration, renewDue func() error) {
	for retry.Pause(ctx, CheckInterval(lifetime)) {
		if err := retry.Until(ctx, log, "the renewal of certificates", renewDue); err != nil && ctx.Err() == nil {
			log.Error("cannot renew certificates: " + err.Error())
		}
	}
}
