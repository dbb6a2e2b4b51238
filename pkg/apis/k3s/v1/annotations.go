package v1

// Annotations that change how an Addon treats one of its objects.
const (
	PruneAnnotation   = "knarr.io/prune"
	ReplaceAnnotation = "knarr.io/replace"

	// PruneWhenEmpty, as the PruneAnnotation of a Namespace that the Addon has
	// created, lets it be pruned once nothing is left in it.
	PruneWhenEmpty = "when-empty"
)
