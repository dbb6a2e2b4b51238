package crds

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"
	"k8s.io/apiserver/pkg/endpoints/metrics"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
)

// checkTimeout bounds the look for a first object, since the request of a watch has no deadline.
const checkTimeout = 30 * time.Second

// handlerFor returns nil for a request that is upstream's to answer.
func (d *Dormant) handlerFor(k *kind, awake bool, r *http.Request, info *request.RequestInfo) http.HandlerFunc {
	query := r.URL.Query()
	resumes := info.Verb == "watch" && resumesWatch(query)
	if awake && !resumes || !isPlainVersion(k.crd, info.APIVersion) || !isPlainRequest(k.crd, info, query) {
		return nil
	}
	scope := d.scopeOf(k.crd, info)
	if !needsNoSchema(r, info.Verb, scope) {
		return nil
	}
	store, err := k.store()
	if err != nil {
		return nil
	}
	// A watch goes on here even if another server has written objects, because a new watch
	// cache would lack the history that it needs.
	var none runtime.Object
	if !resumes {
		ctx, cancel := context.WithTimeout(request.WithNamespace(r.Context(), metav1.NamespaceAll), checkTimeout)
		defer cancel()
		none, err = store.List(ctx, &internalversion.ListOptions{Limit: 1})
		if err != nil || meta.LenList(none) > 0 {
			return nil
		}
	}
	handler := handlers.ListResource(store, store, scope, info.Verb == "watch", d.MinRequestTimeout)
	switch info.Verb {
	case "watch":
		handler = until(k.held, handler)
	case "deletecollection":
		// Admission sees each object that is deleted, and never the collection.
		ofKind(none, scope.Kind.GroupVersion(), k.crd.Status.AcceptedNames.ListKind)
		handler = handlers.DeleteCollection(emptyCollection{none}, true, scope, nil)
	}
	return metrics.InstrumentHandlerFunc(strings.ToUpper(info.Verb), info.APIGroup, info.APIVersion, info.Resource,
		"", metrics.CleanScope(info), metrics.APIServerComponent, false, "", handler)
}

func resumesWatch(query url.Values) bool {
	from := query.Get("resourceVersion")
	return from != "" && from != "0" && !query.Has("sendInitialEvents")
}

// isPlainVersion is false where upstream would add a warning, or call a webhook that may change labels.
func isPlainVersion(crd *apiextv1.CustomResourceDefinition, name string) bool {
	hasWebhook := crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy != apiextv1.NoneConverter
	return slices.ContainsFunc(crd.Spec.Versions, func(version apiextv1.CustomResourceDefinitionVersion) bool {
		return version.Name == name && version.Served && !version.Deprecated && (version.Storage || !hasWebhook)
	})
}

// isPlainRequest admits only what it knows: a field selector, for one, depends on the schema.
func isPlainRequest(crd *apiextv1.CustomResourceDefinition, info *request.RequestInfo, query url.Values) bool {
	namespaced, inNamespace := crd.Spec.Scope == apiextv1.NamespaceScoped, info.Namespace != ""
	if info.Name != "" || info.Subresource != "" || inNamespace && !namespaced {
		return false
	}
	for parameter := range query {
		switch parameter {
		case "watch", "allowWatchBookmarks", "sendInitialEvents", "resourceVersion", "resourceVersionMatch",
			"labelSelector", "limit", "timeout", "timeoutSeconds":
		default:
			return false
		}
	}
	switch info.Verb {
	case "list":
		return true
	case "watch":
		// Uncached storage sends bookmarks whether or not they were asked for.
		return query.Get("allowWatchBookmarks") == "true"
	case "deletecollection":
		return inNamespace == namespaced && !query.Has("resourceVersion")
	}
	return false
}

// needsNoSchema tells whether the answer will hold only metadata, or no objects at all.
func needsNoSchema(r *http.Request, verb string, scope *handlers.RequestScope) bool {
	answer, _, err := negotiation.NegotiateOutputMediaType(r, scope.Serializer, scope)
	switch {
	case err != nil:
		return false
	case verb == "deletecollection":
		return answer.Convert == nil
	}
	return answer.Convert != nil && strings.HasPrefix(answer.Convert.Kind, "PartialObjectMetadata")
}

func (d *Dormant) scopeOf(crd *apiextv1.CustomResourceDefinition, info *request.RequestInfo) *handlers.RequestScope {
	version := schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion}
	clusterScoped := crd.Spec.Scope == apiextv1.ClusterScoped
	scope := &handlers.RequestScope{
		Namer:      handlers.ContextBasedNaming{Namer: meta.NewAccessor(), ClusterScoped: clusterScoped},
		Serializer: extensions.Codecs, Convertor: extensions.Scheme,
		Resource: version.WithResource(info.Resource), Kind: version.WithKind(crd.Status.AcceptedNames.Kind),
		MetaGroupVersion: metav1.SchemeGroupVersion, MaxRequestBodyBytes: d.MaxRequestBodyBytes,
	}
	// Without this, negotiation would pass over a client's wish for a table.
	scope.TableConvertor = rest.NewDefaultTableConvertor(scope.Resource.GroupResource())
	if info.Verb == "deletecollection" {
		// The answer is a list of the kind itself, which the scheme does not know.
		json, _ := runtime.SerializerInfoForMediaType(extensions.Codecs.SupportedMediaTypes(), runtime.ContentTypeJSON)
		scope.Serializer = runtime.NewSimpleNegotiatedSerializer(json)
	}
	return scope
}

// until ends a watch when held does. A watch may outlive its handler's return, but not its request.
func until(held context.Context, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		forget := context.AfterFunc(held, cancel)
		context.AfterFunc(ctx, func() { forget() })
		handler(w, r.WithContext(ctx))
	}
}

// emptyCollection was found empty while the request was in flight, which is when it counts as deleted.
type emptyCollection struct{ list runtime.Object }

func (e emptyCollection) DeleteCollection(
	context.Context, rest.ValidateObjectFunc, *metav1.DeleteOptions, *internalversion.ListOptions,
) (runtime.Object, error) {
	return e.list, nil
}
