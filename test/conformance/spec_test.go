//go:build conformance

package conformance

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// The states of a spec, in Ginkgo's words. Any other is a failure.
const (
	passed  = "passed"
	skipped = "skipped"
)

const unfinished = "unfinished"

type spec struct {
	Name  string
	State string
	// Alone is set if upstream allows no other spec beside it.
	Alone bool
	// Excused is set if whyNotRun has a reason.
	Excused bool
	Time    time.Duration
	// Reason and Output explain any state but passed.
	Reason, Output string
}

// ginkgoReport is the part of Ginkgo's JSON report that is needed here.
type ginkgoReport struct {
	SpecReports []struct {
		ContainerHierarchyTexts           []string
		LeafNodeText, LeafNodeType, State string
		IsSerial                          bool
		RunTime                           time.Duration
		CapturedGinkgoWriterOutput        string
		Failure                           struct{ Message string }
	}
}

// chosen leaves out the specs that the focus did.
func (r ginkgoReport) chosen() (specs []spec, err error) {
	for _, s := range r.SpecReports {
		switch {
		case s.LeafNodeType != "It" && s.State != passed && s.State != skipped:
			return nil, fmt.Errorf("the suite's %s failed: %s", s.LeafNodeType, s.Failure.Message)
		case s.LeafNodeType != "It", s.State == "pending", s.State == skipped && s.Failure.Message == "":
			continue
		}
		name := strings.Join(slices.DeleteFunc(append(s.ContainerHierarchyTexts, s.LeafNodeText),
			func(text string) bool { return text == "" }), " ")
		found := spec{Name: name, State: s.State, Time: s.RunTime, Reason: s.Failure.Message}
		found.Alone = s.IsSerial || strings.Contains(name, "[Serial]") || strings.Contains(name, "[Disruptive]")
		if s.State != passed {
			found.Output = s.CapturedGinkgoWriterOutput
		}
		specs = append(specs, found)
	}
	return specs, nil
}
