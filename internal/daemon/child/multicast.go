package child

func (p *process) startMulticast(components *group) error { return nil }
