package child

func (p *process) startSecondaryNetworks(components *group) error { return nil }
