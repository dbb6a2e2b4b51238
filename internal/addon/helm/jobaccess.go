package helm

import (
	"fmt"

	"github.com/k3s-io/helm-controller/pkg/controllers/chart"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

const jobRole = "cluster-admin"

// prepare does all that must come before a Job's first pod.
func (w *watcher) prepare(job *batchv1.Job) error {
	if err := w.updatePolicy(); err != nil {
		return err
	}
	owner, found := ownerOf(job)
	if !found {
		return fmt.Errorf("the Job %s/%s belongs to no HelmChart: delete it", job.Namespace, job.Name)
	}
	return w.syncJobAccess(owner, job)
}

// syncJobAccess gives a chart's Job its rights, and copies of the user's Secrets and
// ConfigMaps. It takes both away if the Job has ended or is nil.
func (w *watcher) syncJobAccess(owner types.NamespacedName, job *batchv1.Job) error {
	var objects []runtime.Object
	if job != nil && !isFinished(job) {
		copies, err := w.copyInputs(owner, job)
		if err != nil {
			return err
		}
		objects = append(copies, binding(owner))
	}
	// Wrangler joins an owner's name and namespace with nothing between, which is ambiguous.
	return w.jobAccess.WithSetID("knarr-helm/"+owner.String()).
		WithOwnerKey(owner.String(), chartKind()).ApplyObjects(objects...)
}

func binding(owner types.NamespacedName) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRoleBinding"},
		ObjectMeta: metav1.ObjectMeta{Name: "knarr:helm:" + owner.Namespace + ":" + owner.Name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: jobRole},
		Subjects: []rbacv1.Subject{{
			Kind: rbacv1.ServiceAccountKind, Namespace: jobNamespace,
			Name: placedName(owner.Namespace, accountPrefix+owner.Name),
		}},
	}
}

// copyInputs leaves out what is missing. The kubelet then waits for it, unless it is optional.
func (w *watcher) copyInputs(owner types.NamespacedName, job *batchv1.Job) ([]runtime.Object, error) {
	var copies []runtime.Object
	originals := originalNames(job)
	for _, reference := range references(job) {
		original := originals[*reference.name]
		canExist := len(validation.IsDNS1123Subdomain(original)) == 0
		if !canExist || !reference.isUsers(owner.Name, original) {
			continue
		}
		source := types.NamespacedName{Namespace: owner.Namespace, Name: original}
		target := metav1.ObjectMeta{Namespace: jobNamespace, Name: *reference.name}
		copied, err := w.copyInput(reference.kind, source, target)
		switch {
		case err == nil:
			copies = append(copies, copied)
		case !apierrors.IsNotFound(err):
			return nil, fmt.Errorf("read %s: %w", source, err)
		}
	}
	return copies, nil
}

// copyInput asks the API, since the caches lack the content of users' objects.
func (w *watcher) copyInput(
	kind referenceKind, source types.NamespacedName, target metav1.ObjectMeta,
) (runtime.Object, error) {
	if kind == toSecret {
		secret, err := w.core.Secret().Get(source.Namespace, source.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: target,
			Type: chart.SecretType, Data: secret.Data}, nil
	}
	configMap, err := w.core.ConfigMap().Get(source.Namespace, source.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: target,
		Data: configMap.Data, BinaryData: configMap.BinaryData}, nil
}
