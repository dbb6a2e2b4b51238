package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
)

// Client reads and writes the Addons in kube-system.
type Client struct {
	*gentype.ClientWithList[*Addon, *AddonList]
	// Scheme knows the Addon types.
	Scheme *runtime.Scheme
}

// NewClient returns a client for the cluster that api describes.
func NewClient(api *rest.Config) (Client, error) {
	scheme := runtime.NewScheme()
	if err := AddToScheme(scheme); err != nil {
		return Client{}, err
	}
	api = rest.CopyConfig(api)
	api.APIPath, api.GroupVersion = "/apis", new(GroupVersion())
	api.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(api)
	if err != nil {
		return Client{}, err
	}
	addons := gentype.NewClientWithList("addons", client, runtime.NewParameterCodec(scheme), metav1.NamespaceSystem,
		func() *Addon { return &Addon{} }, func() *AddonList { return &AddonList{} })
	return Client{addons, scheme}, nil
}
