package ipfix

import (
	"encoding/binary"
	"time"
)

const (
	version        = 10
	headerBytes    = 16
	setHeaderBytes = 4
	templateSet    = 2
	enterpriseBit  = 0x8000
	// maxMessageBytes fits into a datagram on any path that can carry IPv6.
	maxMessageBytes = 1232
)

// stream writes the messages of one transport session.
type stream struct {
	domain uint32
	// sent counts the data records so far.
	sent uint32
}

func (s *stream) templates() []byte {
	var set []byte
	for _, template := range []uint16{ipv4Template, ipv6Template} {
		fields := elements(template)
		set = appendPair(set, template, uint16(len(fields)))
		for _, field := range fields {
			if field.enterprise == 0 {
				set = appendPair(set, field.id, field.length)
			} else {
				set = appendPair(set, field.id|enterpriseBit, field.length)
				set = binary.BigEndian.AppendUint32(set, field.enterprise)
			}
		}
	}
	message := appendPair(make([]byte, headerBytes), templateSet, uint16(setHeaderBytes+len(set)))
	return s.withHeader(append(message, set...))
}

// data returns a message with as many of the records as fit, and their number.
func (s *stream) data(records []encoded) (message []byte, taken int) {
	message = make([]byte, headerBytes, maxMessageBytes)
	var setStart int
	for i, record := range records {
		if i > 0 && len(message)+setHeaderBytes+len(record.data) > maxMessageBytes {
			break
		}
		if i == 0 || record.template != records[i-1].template {
			setStart, message = len(message), appendPair(message, record.template, 0)
		}
		message, taken = append(message, record.data...), i+1
		binary.BigEndian.PutUint16(message[setStart+2:], uint16(len(message)-setStart))
	}
	message = s.withHeader(message)
	s.sent += uint32(taken)
	return message, taken
}

// withHeader fills the room at the start of a message.
func (s *stream) withHeader(message []byte) []byte {
	binary.BigEndian.PutUint16(message, version)
	binary.BigEndian.PutUint16(message[2:], uint16(len(message)))
	binary.BigEndian.PutUint32(message[4:], uint32(time.Now().Unix()))
	binary.BigEndian.PutUint32(message[8:], s.sent)
	binary.BigEndian.PutUint32(message[12:], s.domain)
	return message
}

func appendPair(data []byte, first, second uint16) []byte {
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(data, first), second)
}
