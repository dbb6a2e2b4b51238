package compose

const (
	// maxFileBytes is also the most that a ConfigMap or a Secret holds.
	maxFileBytes = 1 << 20
	// maxWork bounds the bytes that a project's files, aliases, variables and extends expand to.
	maxWork = 32 << 20
	// valueWork is what a value counts for, besides its text.
	valueWork = 256

	maxNesting  = 32
	maxEntries  = 1000
	maxServices = 200
	// maxPorts counts every port of a range.
	maxPorts  = 2000
	maxFaults = 50
)
