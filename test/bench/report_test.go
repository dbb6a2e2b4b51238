//go:build bench

package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"knarr/internal/base/atomicfile"
)

const (
	manualPage = "../../docs/performance.md"
	chartFile  = "../../docs/performance.svg"
)

// target is a wanted ratio of knarr to stock.
type target struct {
	measure string
	ratio   float64
	atLeast bool
}

func targets() []target {
	return []target{
		{firstPod, 0.45, false}, {serverAnonymous, 0.6, false}, {serverLater, 0.6, false}, {serverTotal, 0.5, false}, {agentAnonymous, 0.8, false},
		{idleCPU, 0.5, false}, {idleWrites, 0.05, false}, {createRate, 1, true}, {createTail, 1.5, false}, {podBurst, 0.8, false},
	}
}

func (t target) metBy(ratio float64) bool { return ratio == t.ratio || ratio > t.ratio == t.atLeast }

func (r results) ratio(measure string) float64 {
	return r[knarrLike().name][measure].median() / r[stock().name][measure].median()
}

func (r results) table() string {
	text := "| Median (lowest to highest) | Stock | knarr | Ratio | Target | knarr, default install |\n|---|---|---|---|---|---|\n"
	for _, t := range targets() {
		verdict := map[bool]string{true: "met", false: "**missed**"}[t.metBy(r.ratio(t.measure))]
		text += fmt.Sprintf("| %s | %s | %s | %.2f | %.2f, %s | %s |\n", t.measure, r[stock().name][t.measure],
			r[knarrLike().name][t.measure], r.ratio(t.measure), t.ratio, verdict, r[knarrDefault().name][t.measure])
	}
	return text
}

// chart draws each ratio as a bar, with a tick at its target.
func (r results) chart() string {
	const left, top, row, stockWidth, longest = 190, 30, 26, 260, 1.8
	height := top + row*len(targets())
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="740" height="%d" font-family="sans-serif" font-size="13">`+"\n", height+10)
	fmt.Fprintf(&svg, `<rect width="100%%" height="100%%" fill="white"/><text x="%d" y="18" text-anchor="middle">stock = 1; a black tick is the target</text>`+"\n", left+stockWidth)
	for i, t := range targets() {
		y, ratio := top+row*i, r.ratio(t.measure)
		name := t.measure
		if unit := strings.LastIndex(name, ", "); unit > 0 {
			name = name[:unit]
		}
		colour := map[bool]string{true: "#4a90c2", false: "#d9822b"}[t.metBy(ratio)]
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="18" fill="%s"/>`,
			left-8, y+14, name, left, y, min(ratio, longest)*stockWidth, colour)
		fmt.Fprintf(&svg, `<path d="M%.0f %dv22" stroke="black" stroke-width="2"/><text x="690" y="%d">%.2f</text>`+"\n", left+t.ratio*stockWidth, y-2, y+14, ratio)
	}
	fmt.Fprintf(&svg, `<path d="M%d %dV%d" stroke="grey" stroke-dasharray="3"/>`+"\n</svg>\n", left+stockWidth, top-6, height)
	return svg.String()
}

// publishComparison waits until BenchmarkCompare and BenchmarkIdle have both had enough runs.
func publishComparison(b *testing.B, fresh results) {
	all := fresh.withEarlier(b)
	for _, s := range systems() {
		for _, t := range targets() {
			if len(all[s.name][t.measure]) < fewestRuns {
				b.Logf("not published: %q has under %d runs of %s", t.measure, fewestRuns, s.name)
				return
			}
		}
	}
	publish(b, "compare", all.table())
	must(b, atomicfile.Write(chartFile, []byte(all.chart()), 0o644))
}

// publish replaces the text between a section's two markers in the manual.
func publish(b *testing.B, section, text string) {
	b.Log("\n" + text)
	page, err := os.ReadFile(manualPage)
	must(b, err)
	opening, closing := "<!-- make bench: "+section+" -->\n", "<!-- end -->\n"
	before, rest, opened := strings.Cut(string(page), opening)
	_, after, closed := strings.Cut(rest, closing)
	if !opened || !closed {
		b.Fatalf("%s lacks the lines %q and %q", manualPage, opening, closing)
	}
	must(b, atomicfile.Write(manualPage, []byte(before+opening+text+closing+after), 0o644))
}
