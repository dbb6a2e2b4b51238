package source

const (
	// maxFileBytes also bounds the sum of what a kustomization reads.
	maxFileBytes = 64 << 20
	maxObjects   = 5000
	// maxObjectBytes is the largest request that the apiserver takes.
	maxObjectBytes = 3 << 20
	// maxDocumentParts bounds the lines and list entries of one document, whose
	// tree takes far more memory than its text.
	maxDocumentParts = 2_000_000
	// maxAliasBytes bounds what the aliases of one file expand to.
	maxAliasBytes = 16 << 20
	maxNesting    = 500

	maxDirectoryDepth = 32
	// maxFiles bounds the manifests in a tree, and the reads of a kustomization.
	maxFiles = 10_000
	// maxEntries bounds the names of any kind in a tree, which links can multiply.
	maxEntries = 100_000
)
