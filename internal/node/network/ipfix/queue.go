package ipfix

import "sync"

const (
	// maxQueueBytes bounds what a dead collector costs.
	maxQueueBytes = 8 << 20
	// recordOverhead allows for a record's place in the queue, and for the allocator's rounding.
	recordOverhead = 64
)

// queue holds the records that wait for the collector.
type queue struct {
	mu      sync.Mutex
	records []encoded
	// released counts the records, from the front, that may be sent.
	released int
	bytes    int
}

func (q *queue) add(records []Record) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes >= maxQueueBytes {
		return false
	}
	for i := range records {
		record := records[i].encode()
		q.records, q.bytes = append(q.records, record), q.bytes+cap(record.data)+recordOverhead
	}
	return true
}

func (q *queue) release() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.released = len(q.records)
}

// front returns the released records. They stay in the queue.
func (q *queue) front() []encoded {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.records[:q.released]
}

func (q *queue) remove(count int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, record := range q.records[:count] {
		q.bytes -= cap(record.data) + recordOverhead
	}
	clear(q.records[:count])
	q.records, q.released = q.records[count:], q.released-count
	if len(q.records) == 0 {
		q.records = nil
	}
}
