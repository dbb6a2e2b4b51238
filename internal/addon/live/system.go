package live

import "context"

// systemFieldManager owns the fields of the objects that knarr's own components need.
const systemFieldManager = "knarr"

// ApplySystem applies an object, given as JSON, that one of knarr's own components
// needs, and returns it. No Addon owns such an object, so it is never pruned.
func (c *Cluster) ApplySystem(ctx context.Context, declared []byte) (*Object, error) {
	desired := &Object{}
	if err := desired.UnmarshalJSON(declared); err != nil {
		return nil, err
	}
	target, err := c.Locate(desired.GroupVersionKind(), desired.GetNamespace(), desired.GetName())
	if err != nil {
		return nil, err
	}
	return target.serverSideApply(ctx, systemFieldManager, desired, nil)
}
