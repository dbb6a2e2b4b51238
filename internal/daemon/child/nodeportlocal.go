package child

func (p *process) startNodePortLocal(components *group) error { return nil }
