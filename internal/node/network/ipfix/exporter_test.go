package ipfix

import (
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"knarr/internal/protocol/flow"
	"knarr/pkg/daemons/config"
)

// reader decodes one transport session, by the templates in it alone.
type reader struct {
	t         *testing.T
	templates map[uint16][]element
	// records have their fields by the element's id.
	records []map[uint16][]byte
}

func newReader(t *testing.T) *reader { return &reader{t: t, templates: map[uint16][]element{}} }

func cut(data *[]byte, size int) (front []byte) {
	front, *data = (*data)[:size], (*data)[size:]
	return front
}

func short(data *[]byte) uint16 { return binary.BigEndian.Uint16(cut(data, 2)) }

// read returns the sequence number.
func (r *reader) read(message []byte) uint32 {
	size := len(message)
	if short(&message) != 10 || int(short(&message)) != size || size > 1232 {
		r.t.Fatalf("a message of %d bytes has a wrong header", size)
	}
	sequence := binary.BigEndian.Uint32(cut(&message, 12)[4:])
	for len(message) > 0 {
		id := short(&message)
		for set := cut(&message, int(short(&message))-4); len(set) > 0; {
			if id == 2 {
				r.readTemplate(&set)
			} else {
				r.readRecord(r.templates[id], &set)
			}
		}
	}
	return sequence
}

func (r *reader) readTemplate(set *[]byte) {
	id, fields := short(set), make([]element, short(set))
	for i := range fields {
		fields[i] = element{id: short(set), length: short(set)}
		if fields[i].id&0x8000 != 0 {
			fields[i].id, fields[i].enterprise = fields[i].id&0x7fff, binary.BigEndian.Uint32(cut(set, 4))
		}
	}
	r.templates[id] = fields
}

func (r *reader) readRecord(fields []element, set *[]byte) {
	if fields == nil {
		r.t.Fatal("a record came before its template")
	}
	record := map[uint16][]byte{}
	for _, field := range fields {
		if field.length == 0xffff {
			field.length = uint16(cut(set, 1)[0])
		}
		record[field.id] = cut(set, int(field.length))
	}
	r.records = append(r.records, record)
}

func sample(bytes uint64) Record {
	return Record{
		Protocol: flow.TCP, Counts: flow.Counts{Packets: 1, Bytes: bytes}, Reason: EndOfFlow,
		From:  flow.End{Pod: "shop/customer", IP: netip.MustParseAddr("10.42.0.2"), Port: 256},
		To:    flow.End{IP: netip.MustParseAddr("10.42.1.3"), Port: 81},
		Start: time.UnixMilli(1), End: time.UnixMilli(2),
		Service: "shop/web:http", ServiceAddress: netip.MustParseAddrPort("10.43.0.9:80"),
	}
}

func TestFields(t *testing.T) {
	var s stream
	record, r := sample(300), newReader(t)
	record.Denied = true
	message, _ := s.data([]encoded{record.encode()})
	r.read(s.templates())
	r.read(message)
	for id, want := range map[uint16]string{
		152: "0000000000000001", 153: "0000000000000002", 8: "0a2a0002", 12: "0a2a0103", 7: "0100", 11: "0051", 4: "06",
		136: "03", 89: "81", 2: "0000000000000001", 1: "000000000000012c", 106: "0a2b0009", 108: "0050", 103: "",
	} {
		if got := fmt.Sprintf("%x", r.records[0][id]); got != want {
			t.Errorf("element %d is %s, want %s", id, got, want)
		}
	}
	if got := r.records[0]; fmt.Sprintf("%s %s %s", got[100], got[101], got[109]) != "shop customer shop/web:http" {
		t.Errorf("the names are wrong in %v", got)
	}
}

func TestAnyMixOfRecordsArrivesInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var records []encoded
	for i := range uint64(2000) {
		record := sample(i)
		record.To.Pod = "a/" + strings.Repeat("b", random.IntN(300))
		if random.IntN(3) == 0 {
			record.From.IP, record.To.IP = netip.IPv6Loopback(), netip.IPv6Loopback()
			record.ServiceAddress = netip.AddrPort{}
		}
		records = append(records, record.encode())
	}
	var s stream
	r := newReader(t)
	r.read(s.templates())
	for len(r.records) < len(records) {
		before := len(r.records)
		message, taken := s.data(records[before:])
		if sequence := r.read(message); int(sequence) != before || len(r.records) != before+taken {
			t.Fatalf("after %d records came a message with the sequence number %d", before, sequence)
		}
	}
	for i, record := range r.records {
		if got := binary.BigEndian.Uint64(record[1]); got != uint64(i) {
			t.Fatalf("record %d has the bytes of %d", i, got)
		}
	}
}

func run(t *testing.T, address net.Addr) *Exporter {
	e := NewExporter(config.FlowCollector{Address: address.String(), Protocol: address.Network()}, "node")
	go e.Run(t.Context(), slog.New(slog.DiscardHandler))
	return e
}

func send(e *Exporter, bytes uint64) {
	e.Offer([]Record{sample(bytes)})
	e.Flush()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

// expectRecord reads as a collector does that has just started.
func expectRecord(t *testing.T, next func() []byte, bytes uint64) {
	t.Helper()
	r := newReader(t)
	for len(r.records) == 0 {
		r.read(next())
	}
	if got := binary.BigEndian.Uint64(r.records[0][1]); got != bytes {
		t.Fatalf("got the record with %d bytes, want %d", got, bytes)
	}
}

func TestUDPWaitsForAClosedPortAndRepeatsItsTemplates(t *testing.T) {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	socket.Close()
	e := run(t, socket.LocalAddr())
	send(e, 1)
	await(t, "the refusal", func() bool { return e.Failure() != nil })
	socket, err = net.ListenPacket("udp", socket.LocalAddr().String())
	must(t, err)
	defer socket.Close()
	must(t, socket.SetDeadline(time.Now().Add(time.Minute)))
	next := func() []byte {
		message := make([]byte, 2048)
		size, _, err := socket.ReadFrom(message)
		must(t, err)
		return message[:size]
	}
	expectRecord(t, next, 1)
	must(t, e.Failure())
	received := time.Now()
	await(t, "the templates to age", func() bool { return time.Since(received) > templateLifetime })
	send(e, 2)
	expectRecord(t, next, 2)
}

func TestTCPBeginsAnewAfterALostConnection(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	e := run(t, listener.Addr())
	for bytes := range uint64(2) {
		conn, err := listener.Accept()
		must(t, err)
		must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		send(e, bytes)
		expectRecord(t, func() []byte {
			header := make([]byte, 4)
			_, err := io.ReadFull(conn, header)
			must(t, err)
			rest := make([]byte, binary.BigEndian.Uint16(header[2:])-4)
			_, err = io.ReadFull(conn, rest)
			must(t, err)
			return append(header, rest...)
		}, bytes)
		conn.Close()
	}
}

func TestACollectorThatReadsNothingCostsBoundedMemory(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, e, refused := heap(), run(t, listener.Addr()), 0
	for range 500_000 {
		if !e.Offer([]Record{sample(1)}) {
			refused++
		}
		e.Flush()
	}
	if grown := heap() - before; refused == 0 || grown > maxQueueBytes {
		t.Errorf("it refused %d records, and the heap grew by %d bytes", refused, grown)
	}
	runtime.KeepAlive(e)
}
