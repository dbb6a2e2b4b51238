package handover

import (
	"context"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"knarr/internal/addon/live"
)

// webhooks is what validating and mutating configurations have in common.
type webhooks struct {
	metav1.PartialObjectMetadata
	Webhooks []admissionv1.ValidatingWebhook `json:"webhooks"`
}

// planWebhooks finds those that would keep knarr from starting: it writes its
// roles and the Addon CRD before any pod runs, and so before a webhook can answer.
func (c *cluster) planWebhooks(ctx context.Context, r *Report) (err error) {
	for _, resource := range []string{"validatingwebhookconfigurations", "mutatingwebhookconfigurations"} {
		all, problem := listCustom[webhooks](ctx, c, admissionv1.SchemeGroupVersion.WithResource(resource))
		err = errors.Join(err, problem)
		for _, configuration := range all {
			for _, hook := range slices.DeleteFunc(configuration.Webhooks, letsKnarrStart) {
				line := "the webhook " + hook.Name + " in the " + configuration.Kind + " " + configuration.Name +
					" would refuse knarr's roles or CRD while no pod runs: set its failurePolicy to Ignore for the move"
				if len(hook.MatchConditions) > 0 {
					r.Decisions = append(r.Decisions, "unless its matchConditions exempt them, "+line)
				} else {
					r.Blockers = append(r.Blockers, line)
				}
			}
		}
	}
	return err
}

func letsKnarrStart(hook admissionv1.ValidatingWebhook) bool {
	if hook.ClientConfig.Service == nil || ptr.Deref(hook.FailurePolicy, admissionv1.Fail) == admissionv1.Ignore {
		return true
	}
	// These objects have no labels.
	selector, err := metav1.LabelSelectorAsSelector(hook.ObjectSelector)
	if hook.ObjectSelector != nil && err == nil && !selector.Matches(labels.Set{}) {
		return true
	}
	return !slices.ContainsFunc(hook.Rules, func(rule admissionv1.RuleWithOperations) bool {
		return covers(rule, admissionv1.Create, rbacv1.GroupName, "clusterroles") ||
			covers(rule, admissionv1.Create, rbacv1.GroupName, "clusterrolebindings") ||
			covers(rule, admissionv1.Update, live.CRDs().Group, live.CRDs().Resource)
	})
}

func covers(rule admissionv1.RuleWithOperations, operation admissionv1.OperationType, group, resource string) bool {
	return ptr.Deref(rule.Scope, admissionv1.AllScopes) != admissionv1.NamespacedScope &&
		hasOrAll(rule.Operations, operation) && hasOrAll(rule.APIGroups, group) &&
		(hasOrAll(rule.Resources, resource) || hasOrAll(rule.Resources, resource+"/*") ||
			slices.Contains(rule.Resources, "*/*"))
}

func hasOrAll[T ~string](list []T, wanted T) bool {
	return slices.Contains(list, wanted) || slices.Contains(list, "*")
}
