package firewall

import (
	"context"
	"fmt"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
)

const (
	// eventBuffer must hold the events of a whole transaction, which come at
	// once. The kernel takes the memory only while they wait.
	eventBuffer = 64 << 20
	// genericHeader is the size of the struct nfgenmsg before the attributes.
	genericHeader = 4
)

// NFTEvent is one change of the kernel's rule set.
type NFTEvent struct {
	Table        string
	DeletesTable bool

	family          byte
	endsTransaction bool
}

// qualifiedTable is empty for the families in which knarr has no table.
func (e NFTEvent) qualifiedTable() string {
	switch e.family {
	case unix.NFPROTO_INET:
		return "inet " + e.Table
	case unix.NFPROTO_IPV4:
		return "ip " + e.Table
	case unix.NFPROTO_BRIDGE:
		return "bridge " + e.Table
	}
	return ""
}

// NotifyNFT returns a channel that receives after wanted events, and after events
// were lost, until ctx ends.
func NotifyNFT(ctx context.Context, wanted func(NFTEvent) bool) (<-chan struct{}, error) {
	happened := wakeup.New()
	return happened, listen(ctx, func(e NFTEvent) {
		if wanted(e) {
			happened.Raise()
		}
	}, happened.Raise)
}

func listen(ctx context.Context, handle func(NFTEvent), lost func()) error {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)})
	if err != nil {
		return fmt.Errorf("listen to nftables: %w", err)
	}
	// With a smaller buffer, an overflow costs only a needless repair.
	_ = conn.SetReadBuffer(eventBuffer)
	context.AfterFunc(ctx, func() { conn.Close() })
	go func() {
		for {
			messages, err := conn.Receive()
			if err != nil {
				// The pause keeps a repair that overflows the buffer itself from spinning.
				if !retry.Pause(ctx, time.Second) {
					return
				}
				lost()
			}
			for _, message := range messages {
				handle(decode(message))
			}
		}
	}()
	return nil
}

// decode relies on every kind of object having its table as attribute 1.
func decode(message netlink.Message) NFTEvent {
	kind := message.Header.Type & 0xff
	if kind == unix.NFT_MSG_NEWGEN || len(message.Data) < genericHeader {
		return NFTEvent{endsTransaction: true}
	}
	e := NFTEvent{DeletesTable: kind == unix.NFT_MSG_DELTABLE, family: message.Data[0]}
	attributes, err := netlink.NewAttributeDecoder(message.Data[genericHeader:])
	for err == nil && e.Table == "" && attributes.Next() {
		if attributes.Type() == unix.NFTA_TABLE_NAME {
			e.Table = attributes.String()
		}
	}
	return e
}
