// Package conntrack reads the kernel's table of connections.
//
// It decodes the few attributes that it needs in place. The libraries build a tree
// of all attributes for each entry, which for a busy node costs several times as much.
package conntrack

import (
	"errors"
	"fmt"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// From linux/netfilter/nfnetlink_conntrack.h.
const getMessage = unix.NFNL_SUBSYS_CTNETLINK<<8 | 1

const (
	// dumpBytes is the most that the kernel puts into one datagram of a dump.
	dumpBytes = 32 << 10
	// eventBufferBytes holds the thousands of events that the kernel's garbage collector sends at once.
	eventBufferBytes = 8 << 20
)

// ErrEventsLost means that connections ended faster than they were read.
var ErrEventsLost = errors.New("connections ended faster than they could be read")

// Table is that of the network namespace in which it was opened.
type Table struct{ dumps, events *netlink.Conn }

// Open also subscribes to the ends of connections.
func Open() (*Table, error) {
	dumps, err := netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{MessageBufferSize: dumpBytes})
	if err != nil {
		return nil, fmt.Errorf("open a netfilter socket: %w", err)
	}
	events, err := netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{
		Groups: 1 << (unix.NFNLGRP_CONNTRACK_DESTROY - 1), MessageBufferSize: dumpBytes,
	})
	if err != nil {
		dumps.Close()
		return nil, fmt.Errorf("subscribe to the ends of connections: %w", err)
	}
	// With a smaller buffer, NextEnded reports any loss.
	_ = events.SetReadBuffer(eventBufferBytes)
	return &Table{dumps, events}, nil
}

// Close interrupts NextEnded.
func (t *Table) Close() error { return errors.Join(t.dumps.Close(), t.events.Close()) }

// Dump visits the connections of both IP families. The entry is valid only during the call.
func (t *Table) Dump(visit func(*Entry)) error {
	_, err := t.dumps.Send(netlink.Message{
		Header: netlink.Header{Type: getMessage, Flags: netlink.Request | netlink.Dump},
		Data:   []byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, 0},
	})
	if err != nil {
		return err
	}
	var entry Entry
	for message, err := range t.dumps.ReceiveIter() {
		if err != nil {
			return err
		}
		// The end of a dying connection may have been reported already.
		if entry.decode(message.Data) && !entry.dying {
			visit(&entry)
		}
	}
	return nil
}

// NextEnded waits until the kernel forgets a connection, and returns it with its final counts.
func (t *Table) NextEnded() (Entry, error) {
	for {
		// An event is a datagram of its own.
		messages, err := t.events.Receive()
		if errors.Is(err, unix.ENOBUFS) {
			return Entry{}, ErrEventsLost
		}
		var entry Entry
		if err != nil || len(messages) > 0 && entry.decode(messages[0].Data) {
			return entry, err
		}
	}
}
