package status

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/admin/installed"
)

// dns shows what CoreDNS has written about the keys that it refuses.
func (s *survey) dns(ctx context.Context, api installed.API) {
	report, err := api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "coredns-status", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return
	}
	if err != nil {
		s.Fail("DNS", err.Error(), s.logStep())
		return
	}
	for problem := range strings.Lines(report.Data["problems"]) {
		s.Fail("DNS", fmt.Sprintf("%.400s", strings.TrimSpace(problem)), "correct the ConfigMap coredns-custom in kube-system")
	}
}
