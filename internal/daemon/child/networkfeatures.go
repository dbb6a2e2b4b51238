package child

// startNetworkFeatures comes before the kubelet. A feature that is off removes what an earlier run has left.
func (p *process) startNetworkFeatures(components *group) error {
	for _, start := range []func(*group) error{
		p.startFlows, p.startMulticast, p.startSecondaryNetworks, p.startNodePortLocal,
	} {
		if err := start(components); err != nil {
			return err
		}
	}
	return nil
}
