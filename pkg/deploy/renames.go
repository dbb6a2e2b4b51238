package deploy

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/addon/compose"
	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	"knarr/internal/base/atomicfile"
	"knarr/internal/base/kubeclient"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// Renaming the folder of a Compose project makes a new project and orphans the old one, whose
// pods go on writing to the same data. The new project waits until those pods have ended.

// projectData is what a Compose project's pods may write to.
type projectData struct {
	name, namespace string
	written         []string
}

// isDeploymentOrJob matches the kinds that a project's services become.
func isDeploymentOrJob(object k3sv1.ObjectReference) bool {
	kind := object.Key().Kind.String()
	return kind == "Deployment.apps" || kind == "Job.batch"
}

func dataOf(content *source.File) (project projectData) {
	for _, object := range content.Objects {
		if !isDeploymentOrJob(object.Reference()) || !compose.IsFromProject(object.JSON) {
			continue
		}
		var workload struct {
			Spec struct{ Template corev1.PodTemplateSpec }
		}
		// The API reports fields that do not decode.
		_ = json.Unmarshal(object.JSON, &workload)
		pod := workload.Spec.Template
		project.name, project.namespace = pod.Labels[compose.ProjectLabel], object.Key().Namespace
		project.written = append(project.written, compose.WrittenBy(project.namespace, pod.Spec)...)
	}
	return project
}

// mayStartProject makes a request only for a project that writes data and has no workload yet.
func (p *pass) mayStartProject(ctx context.Context, content *source.File) bool {
	runs := slices.ContainsFunc(p.inventory, func(entry k3sv1.ManagedObject) bool {
		return isDeploymentOrJob(entry.ObjectReference)
	})
	if runs {
		return true
	}
	project := dataOf(content)
	if len(project.written) == 0 {
		return true
	}
	switch pod, data, err := p.findOldWriter(ctx, project); {
	case err != nil:
		p.addFileFault(reasonApply, p.file.Path, "look for other writers of its data: "+err.Error())
	case pod != nil:
		p.addFileFault(reasonWaitingForObject, p.file.Path, fmt.Sprintf("the project %[1]s has no Compose file here "+
			"any more, but its pod %[2]s/%[3]s still writes to %[4]s: if this is that project, add `name: %[1]s` to "+
			"keep its volumes, or else stop it with `knarr kubectl delete deployments,jobs -n %[2]s -l %[5]s=%[1]s`",
			pod.Labels[compose.ProjectLabel], pod.Namespace, pod.Name, data, compose.ProjectLabel))
	default:
		return true
	}
	return false
}

// findOldWriter returns an orphaned pod of another project that may write to the same data, or nil.
func (p *pass) findOldWriter(ctx context.Context, project projectData) (writer *corev1.Pod, data string, err error) {
	pods, err := p.health.Client.CoreV1().Pods(metav1.NamespaceAll).
		List(ctx, metav1.ListOptions{LabelSelector: compose.ProjectLabel + "," + compose.ServiceLabel})
	if err != nil {
		return nil, "", err
	}
	for _, pod := range pods.Items {
		// The Addon takes over the workloads of a project that has kept its name.
		isOwn := pod.Namespace == project.namespace && pod.Labels[compose.ProjectLabel] == project.name
		written := compose.WrittenBy(pod.Namespace, pod.Spec)
		i := slices.IndexFunc(written, func(one string) bool { return slices.Contains(project.written, one) })
		if isOwn || kubeclient.PodHasEnded(&pod) || i < 0 {
			continue
		}
		orphaned, err := p.isOrphaned(ctx, &pod)
		if err != nil {
			return nil, "", err
		}
		if orphaned {
			return &pod, written[i], nil
		}
	}
	return nil, "", nil
}

// isOrphaned is also true of a pod that is still stopping after its workload was deleted.
func (p *pass) isOrphaned(ctx context.Context, pod *corev1.Pod) (bool, error) {
	ref := k3sv1.ObjectReference{
		APIVersion: "apps/v1", Kind: "Deployment", Namespace: pod.Namespace, Name: pod.Labels[compose.ServiceLabel],
	}
	if pod.Spec.RestartPolicy != corev1.RestartPolicyAlways {
		ref.APIVersion, ref.Kind = "batch/v1", "Job"
	}
	_, workload, err := p.cluster.Find(ctx, ref)
	if workload == nil {
		return true, err
	}
	owner := live.OwnerOf(workload)
	// The listing may be from the middle of the rename.
	if file := p.tracker.view(owner, "").file; file != nil && atomicfile.Exists(file.Path) {
		return false, nil
	}
	// Another server's copy of the file says nothing about a folder on this host.
	return pod.Spec.NodeName == p.server || !p.isHeldElsewhere(p.watches.addon(owner)), nil
}
