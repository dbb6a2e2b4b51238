// Package gatewayapi installs and upgrades the standard CRDs of Gateway API. It
// deletes none, and leaves all of them alone if one is the user's.
package gatewayapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/gateway-api/pkg/consts"

	"knarr/internal/addon/health"
	"knarr/internal/addon/live"
)

const (
	// Group is that of Gateway API's standard kinds.
	Group = "gateway.networking.k8s.io"
	// GatewayCRD is written last, so its version says that the whole set has been written.
	GatewayCRD = "gateways." + Group

	// PackagedLabel marks a CRD that knarr keeps up to date.
	PackagedLabel = "knarr.io/packaged"
	// PackagedValue is that label's value.
	PackagedValue = "gateway-api"

	fieldManager = "knarr"
)

// CRDs writes the packaged definitions to a cluster.
type CRDs struct {
	Log      *slog.Logger
	Objects  dynamic.Interface
	Metadata metadata.Interface
	// Open returns the definitions, as YAML documents.
	Open func() (io.ReadCloser, error)
}

// Ensure upgrades the packaged CRDs if the cluster has them. Given a reason, it
// also creates those that are missing.
func (c CRDs) Ensure(ctx context.Context, reason string) error {
	all, err := c.Metadata.Resource(live.CRDs()).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	present := map[string]*metav1.PartialObjectMetadata{}
	for _, crd := range all.Items {
		if _, group, _ := strings.Cut(crd.Name, "."); group != Group {
			continue
		}
		if isUsers(&crd) || compareToPackaged(&crd) > 0 {
			return nil
		}
		present[crd.Name] = &crd
	}
	switch gateways := present[GatewayCRD]; {
	case gateways != nil && compareToPackaged(gateways) < 0:
		c.Log.Info("upgrading Gateway API's CRDs to " + consts.BundleVersion)
	case reason == "":
		return nil
	case gateways == nil:
		c.Log.Info("installing Gateway API's CRDs: " + reason)
	}
	return c.eachPackaged(func(crd *unstructured.Unstructured) error {
		if err := c.write(ctx, crd, present[crd.GetName()]); err != nil {
			return fmt.Errorf("CRD %s: %w", crd.GetName(), err)
		}
		return nil
	})
}

// isUsers also recognises a packaged CRD over which kubectl, Helm or a manifest has applied another.
func isUsers(crd *metav1.PartialObjectMetadata) bool {
	isApplied := slices.ContainsFunc(crd.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Operation == metav1.ManagedFieldsOperationApply
	})
	return crd.Labels[PackagedLabel] != PackagedValue || isApplied || live.OwnerOf(crd) != "" ||
		crd.Annotations[consts.ChannelAnnotation] != "standard" ||
		crd.Annotations[corev1.LastAppliedConfigAnnotation] != "" || crd.Annotations[health.ReleaseNameAnnotation] != ""
}

// compareToPackaged takes a version that it cannot read for a newer one.
func compareToPackaged(crd *metav1.PartialObjectMetadata) int {
	theirs, err := version.ParseSemantic(crd.Annotations[consts.BundleVersionAnnotation])
	if err != nil {
		return 1
	}
	order, _ := theirs.Compare(consts.BundleVersion)
	return order
}

// eachPackaged holds few of them in memory at once, since they are large.
func (c CRDs) eachPackaged(use func(*unstructured.Unstructured) error) error {
	text, err := c.Open()
	if err != nil {
		return err
	}
	defer text.Close()
	var last *unstructured.Unstructured
	for documents := yaml.NewYAMLToJSONDecoder(text); ; {
		crd := &unstructured.Unstructured{}
		switch err := documents.Decode(crd); {
		case errors.Is(err, io.EOF) && last != nil:
			return use(last)
		case err != nil:
			return fmt.Errorf("read the packaged CRDs: %w", err)
		case crd.GetName() == GatewayCRD:
			last = crd
		default:
			if err := use(crd); err != nil {
				return err
			}
		}
	}
}

// write fails if someone has created or changed the CRD since it was listed.
func (c CRDs) write(ctx context.Context, crd *unstructured.Unstructured, old *metav1.PartialObjectMetadata) (err error) {
	client := c.Objects.Resource(live.CRDs())
	switch {
	case old == nil:
		crd.SetLabels(labels.Merge(crd.GetLabels(), labels.Set{PackagedLabel: PackagedValue}))
		_, err = client.Create(ctx, crd, metav1.CreateOptions{FieldManager: fieldManager})
	case compareToPackaged(old) < 0:
		crd.SetResourceVersion(old.ResourceVersion)
		crd.SetFinalizers(old.Finalizers)
		crd.SetLabels(labels.Merge(old.Labels, crd.GetLabels()))
		crd.SetAnnotations(labels.Merge(old.Annotations, crd.GetAnnotations()))
		_, err = client.Update(ctx, crd, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	return err
}
