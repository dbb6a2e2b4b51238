package flow

import (
	"bytes"
	"net/netip"
	"reflect"
	"slices"
	"testing"
)

func TestAReportArrivesWholeOrNotAtAll(t *testing.T) {
	want := Report{Warnings: []string{"a\nb"}}
	var sightings []*Sighting
	for protocol := range 256 {
		end := End{Pod: "a/b", IP: netip.IPv6Loopback(), Port: uint16(protocol)}
		sighting := Sighting{Flow: Flow{Protocol: Protocol(protocol), Source: end, Via: end.Address()}, Local: true}
		want.Sightings, sightings = append(want.Sightings, sighting), append(sightings, &sighting)
	}
	var whole bytes.Buffer
	if err := WriteReport(&whole, want.Warnings, slices.Values(sightings)); err != nil {
		t.Fatal(err)
	}
	if got, err := ReadReport(bytes.NewReader(whole.Bytes())); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v and %v", got, err)
	}
	for size := whole.Len() - 1; size >= 0; size -= 1 + (whole.Len()-size)/8 {
		if _, err := ReadReport(bytes.NewReader(whole.Bytes()[:size])); err == nil {
			t.Errorf("%d of %d bytes passed for a report", size, whole.Len())
		}
	}
}
