package flow

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
)

const (
	// Service is the name under which a node offers its report to the servers. It writes one to each connection.
	Service = "flows"
	// Path is on the API's port, and lists the nodes' names as JSON. Path/NODE is that node's report.
	Path = "/v1-knarr/flows"
	// MaxReportBytes bounds a report, compressed or not.
	MaxReportBytes = 128 << 20
	// maxSightings is above what a node keeps.
	maxSightings = 200_000
)

// Report is all that a node knows. It travels as gzipped lines of JSON: the Report, and then each Sighting.
type Report struct {
	// Warnings say what the node misses, and why.
	Warnings  []string   `json:"warnings,omitempty"`
	Sightings []Sighting `json:"-"`
}

// WriteReport writes a report without holding all of it in memory.
func WriteReport(to io.Writer, warnings []string, sightings iter.Seq[*Sighting]) error {
	compressed, err := gzip.NewWriterLevel(to, gzip.BestSpeed)
	if err != nil {
		return err
	}
	lines := json.NewEncoder(compressed)
	if err := lines.Encode(Report{Warnings: warnings}); err != nil {
		return err
	}
	for sighting := range sightings {
		if err := lines.Encode(sighting); err != nil {
			return err
		}
	}
	return compressed.Close()
}

// ReadReport fails for a report that was cut off.
func ReadReport(from io.Reader) (Report, error) {
	plain, err := gzip.NewReader(from)
	if err != nil {
		return Report{}, err
	}
	limited := &io.LimitedReader{R: plain, N: MaxReportBytes}
	lines := json.NewDecoder(limited)
	var report Report
	if err := lines.Decode(&report); err != nil {
		return Report{}, err
	}
	for {
		var sighting Sighting
		switch err := lines.Decode(&sighting); {
		case limited.N == 0 || len(report.Sightings) > maxSightings:
			return Report{}, fmt.Errorf("it has over %d MiB or %d connections", MaxReportBytes>>20, maxSightings)
		case errors.Is(err, io.EOF):
			return report, nil
		case err != nil:
			return Report{}, err
		}
		report.Sightings = append(report.Sightings, sighting)
	}
}
