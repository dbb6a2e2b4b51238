package helmjob

import (
	"context"

	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"knarr/internal/addon/live"
)

// holdingData returns those of the release's objects that have data, by the rules for pruning an Addon.
func (j *job) holdingData(ctx context.Context, objects kube.ResourceList) (withData kube.ResourceList, err error) {
	api, err := j.helm.RESTClientGetter.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	cluster, err := live.NewCluster(api)
	if err != nil {
		return nil, err
	}
	losses := cluster.NewLossChecker()
	for _, object := range objects {
		found, err := liveObject(object)
		if err != nil {
			return nil, err
		}
		current, exists := found.(*unstructured.Unstructured)
		if !exists || !j.client.owns(current) {
			continue
		}
		loss, err := losses.Loss(ctx, current)
		if err != nil {
			return nil, err
		}
		// A StatefulSet's claims outlive it, but one in another namespace would start without them.
		claims, _, _ := unstructured.NestedSlice(current.Object, "spec", "volumeClaimTemplates")
		if loss != "" || len(claims) > 0 {
			withData = append(withData, object)
		}
	}
	return withData, nil
}
