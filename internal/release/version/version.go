// Package version names this build.
package version

import (
	"regexp"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	upstream "k8s.io/component-base/version"
)

// Number is the Kubernetes version with knarr's suffix, such as v1.37.2+knarr2.
// The build stamps it into upstream's variables, so both always agree.
func Number() string { return upstream.Get().GitVersion }

// Commit is the revision that was built.
func Commit() string { return upstream.Get().GitCommit }

// Date is that of the commit, or zero if the build has none.
func Date() time.Time {
	date, _ := time.Parse(time.RFC3339, upstream.Get().BuildDate)
	return date
}

// MinorsBetween counts the minor versions from one to another. It is 0 if either
// cannot be read.
func MinorsBetween(from, to string) int {
	a, errA := version.ParseGeneric(from)
	b, errB := version.ParseGeneric(to)
	if errA != nil || errB != nil {
		return 0
	}
	return 1000*(int(b.Major())-int(a.Major())) + int(b.Minor()) - int(a.Minor())
}

// IsTooFar reports whether another version is more than one minor version from this, and so cannot share its data.
func IsTooFar(other string) bool {
	step := MinorsBetween(other, Number())
	return step > 1 || step < -1
}

// Compare orders two of knarr's versions. One that cannot be read is the oldest.
func Compare(a, b string) int {
	numbers := func(text string) (all []int) {
		for _, digits := range regexp.MustCompile(`\d+`).FindAllString(text, -1) {
			n, _ := strconv.Atoi(digits) // too large a number counts as the largest
			all = append(all, n)
		}
		return all
	}
	return slices.Compare(numbers(a), numbers(b))
}
