package flows

import (
	"encoding/binary"
	"os"
	"slices"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host/datadir"
	"knarr/internal/protocol/flow"
)

// ledgerFile ends with the boot, as the kernel's connections do. Another format needs another name.
const ledgerFile = datadir.RunDir + "/flows-exported"

// A line of the file is six numbers of 64 bits: the start, the id with the port, and the four counts.
const ledgerLineBytes = 6 * 8

// ledger says how much of each open connection has been exported. One that it lacks has had no record.
type ledger map[key]flow.Traffic

func readLedger(path string) (_ ledger, found bool) {
	content, err := os.ReadFile(path)
	if err != nil || len(content)%ledgerLineBytes != 0 {
		return nil, false
	}
	saved := ledger{}
	for line := range slices.Chunk(content, ledgerLineBytes) {
		field := func(i int) uint64 { return binary.LittleEndian.Uint64(line[8*i:]) }
		saved[key{start: int64(field(0)), id: uint32(field(1) >> 16), port: uint16(field(1))}] = flow.Traffic{
			Sent:     flow.Counts{Packets: field(2), Bytes: field(3)},
			Received: flow.Counts{Packets: field(4), Bytes: field(5)},
		}
	}
	return saved, true
}

// writeLedger leaves no file if it fails, since an older one would have records repeated.
func writeLedger(path string, open map[key]*connection) error {
	content := make([]byte, 0, len(open)*ledgerLineBytes)
	for k, c := range open {
		if c.exported == (flow.Traffic{}) {
			continue
		}
		sent, received := c.exported.Sent, c.exported.Received
		for _, field := range []uint64{
			uint64(k.start), uint64(k.id)<<16 | uint64(k.port),
			sent.Packets, sent.Bytes, received.Packets, received.Bytes,
		} {
			content = binary.LittleEndian.AppendUint64(content, field)
		}
	}
	err := atomicfile.Write(path, content, 0o600)
	if err != nil {
		os.Remove(path)
	}
	return err
}
