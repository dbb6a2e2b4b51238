package flowview

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"knarr/internal/protocol/flow"
)

// sampleRows are told apart by the ports of their sources.
func sampleRows() (rows []Row) {
	for i, text := range []string{
		"a 10.42.0.2:1 10.42.1.3:81 via=10.43.0.9:80", "b 10.42.0.2:2 10.42.1.3:81 via=10.43.0.9:80",
		"a 10.42.0.2:3 10.42.1.3:81 denied", "a [fd42::2]:4 [2001:db8::1]:53",
	} {
		row := parseHop(text).row()
		row.Source.Pod, row.Destination.Pod = "bank/client-x7", "shop/web-1"
		row.LastActive, row.Sent.Bytes = time.Unix(int64(i), 0), uint64(i+1)
		rows = append(rows, row)
	}
	rows[3].Protocol, rows[3].Destination.Pod = flow.UDP, ""
	return rows
}

func ports(rows []Row) (text string) {
	for _, row := range rows {
		text += fmt.Sprint(row.Source.Port)
	}
	return text
}

func TestFilter(t *testing.T) {
	for filter, want := range map[Filter]string{
		{}: "1234", {Namespace: "shop"}: "123", {Namespace: "other"}: "",
		{Pod: "client-*"}: "1234", {Pod: "client"}: "", {Pod: "shop/web-1"}: "123",
		{Namespace: "shop", Pod: "client-*"}: "",
		{Service: "web"}:                     "12", {Service: "bank/web"}: "", {Port: 80}: "12", {Port: 81, Verdict: flow.Denied}: "3",
		{Addresses: netip.MustParsePrefix("10.43.0.0/16")}:  "12",
		{Addresses: netip.MustParsePrefix("2001:db8::/32")}: "4",
		{Protocol: flow.UDP}: "4", {Since: 2 * time.Second}: "34",
	} {
		if got := ports(filter.Apply(sampleRows(), time.Unix(4, 0))); got != want {
			t.Errorf("%+v: got %q, want %q", filter, got, want)
		}
	}
}

func TestArrange(t *testing.T) {
	for by, want := range map[Grouping]string{
		ByConnection: "4B 0 [a], 3B 0 [a], 2B 0 [b], 1B 0 [a], ",
		ByPod:        "4B 1 [a], 3B 2 [a b], 3B 1 [a], ",
		ByService:    "3B 2 [a b], ",
	} {
		var got string
		for _, row := range by.Arrange(sampleRows()) {
			got += fmt.Sprintf("%dB %d %s, ", row.Sent.Bytes, row.Connections, row.SeenBy)
		}
		if got != want {
			t.Errorf("by %s: got %q", by, got)
		}
	}
}

func TestChanges(t *testing.T) {
	var changes Changes
	later := sampleRows()
	later[0].State, later[3].Received.Bytes = flow.Closed, 1
	got := ports(changes.Next(sampleRows())) + "," + ports(changes.Next(later)) + "," + ports(changes.Next(later))
	if got != "1234,14," {
		t.Errorf("got %s", got)
	}
}
