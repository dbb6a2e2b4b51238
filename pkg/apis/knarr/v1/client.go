// Package v1 holds the types of the API group knarr.io, and their client.
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
)

// GroupVersion returns the API's group and version.
func GroupVersion() schema.GroupVersion { return schema.GroupVersion{Group: "knarr.io", Version: "v1"} }

// Client reads and writes the group's objects.
type Client struct {
	AddressPools *gentype.ClientWithList[*AddressPool, *AddressPoolList]
	Egresses     *gentype.ClientWithList[*Egress, *EgressList]
	// ClusterUpgrades holds at most one object.
	ClusterUpgrades *gentype.ClientWithList[*ClusterUpgrade, *ClusterUpgradeList]
	// REST is for informers.
	REST rest.Interface
}

// NewClient returns a client for the cluster that api describes.
func NewClient(api *rest.Config) (Client, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(GroupVersion(), &AddressPool{}, &AddressPoolList{}, &Egress{}, &EgressList{})
	scheme.AddKnownTypes(GroupVersion(), &ClusterUpgrade{}, &ClusterUpgradeList{}, &AddonConfig{}, &AddonConfigList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	api = rest.CopyConfig(api)
	api.APIPath, api.GroupVersion = "/apis", new(GroupVersion())
	api.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(api)
	if err != nil {
		return Client{}, err
	}
	parameters := runtime.NewParameterCodec(scheme)
	return Client{
		AddressPools: gentype.NewClientWithList(AddressPoolResource, client, parameters, "",
			func() *AddressPool { return &AddressPool{} }, func() *AddressPoolList { return &AddressPoolList{} }),
		Egresses: gentype.NewClientWithList(EgressResource, client, parameters, "",
			func() *Egress { return &Egress{} }, func() *EgressList { return &EgressList{} }),
		ClusterUpgrades: gentype.NewClientWithList(ClusterUpgradeResource, client, parameters, "",
			func() *ClusterUpgrade { return &ClusterUpgrade{} },
			func() *ClusterUpgradeList { return &ClusterUpgradeList{} }),
		REST: client,
	}, nil
}
