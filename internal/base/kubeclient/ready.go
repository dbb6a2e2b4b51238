package kubeclient

import (
	"context"
	"errors"
	"strings"

	"k8s.io/client-go/kubernetes"
)

// Ready returns nil if the apiserver is ready, and otherwise the checks that fail.
func Ready(ctx context.Context, client kubernetes.Interface) error {
	report, err := client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).DoRaw(ctx)
	if failing := FailingChecks(report); len(failing) > 0 {
		return errors.New("checks not passed yet: " + strings.Join(failing, ", "))
	}
	return err
}

// FailingChecks names those that have not passed in the answer of /readyz.
func FailingChecks(report []byte) (failing []string) {
	for line := range strings.Lines(string(report)) {
		if check, failed := strings.CutPrefix(line, "[-]"); failed {
			name, _, _ := strings.Cut(check, " ")
			failing = append(failing, name)
		}
	}
	return failing
}
