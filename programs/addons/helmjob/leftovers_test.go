package helmjob

import (
	"fmt"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
)

func TestSplitAttempts(t *testing.T) {
	versions := func(revisions []*release.Release) (numbers []int) {
		for _, revision := range revisions {
			numbers = append(numbers, revision.Version)
		}
		return numbers
	}
	for statuses, want := range map[string]string{
		"":                                  "[] []",
		"failed":                            "[] [1]",
		"failed failed deployed":            "[1 2] [3]",
		"failed deployed failed failed":     "[3] [2 4]",
		"failed superseded failed deployed": "[3] [4]",
	} {
		var history []*release.Release
		for i, status := range strings.Fields(statuses) {
			history = append(history, &release.Release{
				Version: i + 1, Info: &release.Info{Status: common.Status(status)},
			})
		}
		failed, inUse := splitAttempts(history)
		if got := fmt.Sprint(versions(failed), versions(inUse)); got != want {
			t.Errorf("%s: got %s, want %s", statuses, got, want)
		}
	}
}
