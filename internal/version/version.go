// Package version names this build.
package version

import (
	"time"

	upstream "k8s.io/component-base/version"
)

// Number is the Kubernetes version with knarr's suffix, such as v1.37.2+knarr1.
// The build stamps it into upstream's variables, so both always agree.
func Number() string { return upstream.Get().GitVersion }

// Commit is the revision that was built.
func Commit() string { return upstream.Get().GitCommit }

// Date is that of the commit, or zero if the build has none.
func Date() time.Time {
	date, _ := time.Parse(time.RFC3339, upstream.Get().BuildDate)
	return date
}
