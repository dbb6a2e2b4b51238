package launch

import (
	"context"
	"encoding/json"
	"io"
	"net/netip"

	"knarr/internal/daemon/rootless"
	"knarr/internal/options"
)

// enter starts a role here or, if it is rootless, inside the user's namespaces.
func enter(ctx context.Context, cfg *options.Config, role options.Role) error {
	given := configured{role, Spec{Config: *cfg}}
	if !cfg.Node.AgentConfig.Rootless {
		return start(ctx, given, cfg.Fingerprint())
	}
	given.Spec.HostPorts = rootless.HostPorts(cfg.Node.AgentConfig.ListenAddress)
	input, err := json.Marshal(given)
	if err != nil {
		return err
	}
	return rootless.Enter(input)
}

// Rootless is the child that goes on inside those namespaces.
func Rootless(ctx context.Context, input io.Reader) error {
	var given configured
	if err := json.NewDecoder(input).Decode(&given); err != nil {
		return err
	}
	spec := &given.Spec
	fingerprint := spec.Fingerprint()
	// That address is the host's, where the ports are forwarded from.
	spec.Control.BindAddress, spec.Node.AgentConfig.ListenAddress = netip.Addr{}, netip.Addr{}
	if address := spec.HostPorts.Address; address.IsValid() && !address.IsUnspecified() {
		spec.Control.SANs = append(spec.Control.SANs, address.String())
	}
	if err := rootless.MountUserDirs(&spec.Node); err != nil {
		return err
	}
	if given.Role == options.Server && !spec.Control.ClusterReset {
		if err := spec.HostPorts.ForwardAPI(ctx, spec.Control.ListenPort); err != nil {
			return err
		}
	}
	return start(ctx, given, fingerprint)
}
