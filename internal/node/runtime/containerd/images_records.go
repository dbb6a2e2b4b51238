package containerd

import (
	"context"

	"knarr/internal/base/atomicfile"
)

// importRecord is what is remembered of an archive between starts.
type importRecord struct {
	Stamp  string
	Images imported
}

// loadRecords starts afresh from a missing or damaged file, at the cost of
// importing everything again.
func (i *importer) loadRecords() {
	i.records, _ = atomicfile.ReadJSON[map[string]importRecord](i.recordsFile)
	if i.records == nil {
		i.records = map[string]importRecord{}
	}
}

// updateRecords applies change, unpins what it dropped and saves the rest.
func (i *importer) updateRecords(ctx context.Context, change func()) error {
	dropped := i.recordedDigests()
	change()
	for digest := range i.recordedDigests() {
		delete(dropped, digest)
	}
	for digest := range dropped {
		if err := i.store.unpin(ctx, digest); err != nil {
			return err
		}
	}
	return atomicfile.WriteJSON(i.recordsFile, i.records)
}

func (i *importer) recordedDigests() map[string]bool {
	digests := map[string]bool{}
	for _, record := range i.records {
		for _, digest := range record.Images {
			digests[digest] = true
		}
	}
	return digests
}
