// Package store is the client for Addon objects.
package store

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// Client reads and writes the Addons in kube-system.
type Client struct {
	*gentype.ClientWithList[*k3sv1.Addon, *k3sv1.AddonList]
	// Scheme knows the Addon types.
	Scheme *runtime.Scheme
}

// New returns a client.
func New(api *rest.Config) (Client, error) {
	scheme := runtime.NewScheme()
	if err := k3sv1.AddToScheme(scheme); err != nil {
		return Client{}, err
	}
	api = rest.CopyConfig(api)
	api.APIPath, api.GroupVersion = "/apis", new(k3sv1.GroupVersion())
	api.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(api)
	if err != nil {
		return Client{}, err
	}
	return Client{gentype.NewClientWithList("addons", client, runtime.NewParameterCodec(scheme), metav1.NamespaceSystem,
		func() *k3sv1.Addon { return &k3sv1.Addon{} }, func() *k3sv1.AddonList { return &k3sv1.AddonList{} }), scheme}, nil
}
