package child

func (p *process) startFlows(components *group) error { return nil }
