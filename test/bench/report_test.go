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
		{measure: freshMemory, ratio: 0.47},
		{measure: churnMemory, ratio: 0.47},
		{measure: crdMemory, ratio: 0.35},
		{measure: agentMemory, ratio: 0.8},
		{measure: idleCPU, ratio: 0.45},
		{measure: idleWrites, ratio: 0.07},
		{measure: firstPod, ratio: 0.40},
		{measure: createRate, ratio: 1.3, atLeast: true},
		{measure: createTail, ratio: 1},
	}
}

func (t target) metBy(ratio float64) bool { return ratio == t.ratio || ratio > t.ratio == t.atLeast }

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

// table is Markdown, with the first row as its head.
func table(rows [][]string) string {
	text := ""
	for i, row := range rows {
		text += "| " + strings.Join(row, " | ") + " |\n"
		if i == 0 {
			text += strings.Repeat("|---", len(row)) + "|\n"
		}
	}
	return text
}

func (r results) ratio(measure string) float64 {
	return r[knarr().name][measure].median() / r[stock().name][measure].median()
}

// runsOf is how often both systems have been measured.
func (r results) runsOf(measure string) int {
	return min(len(r[knarr().name][measure]), len(r[stock().name][measure]))
}

// comparison leaves out what has not been measured.
func (r results) comparison() string {
	rows := [][]string{{"Median (lowest to highest)", "Stock", "knarr", "Ratio", "Target"}}
	for _, t := range targets() {
		if r.runsOf(t.measure) == 0 {
			continue
		}
		ratio := r.ratio(t.measure)
		rows = append(rows, []string{
			t.measure, r[stock().name][t.measure].String(), r[knarr().name][t.measure].String(),
			fmt.Sprintf("%.2f", ratio), fmt.Sprintf("%.2f, %s", t.ratio, verdict(t.metBy(ratio))),
		})
	}
	return table(rows)
}

// chart draws each ratio as a bar, with a tick at its target.
func (r results) chart() string {
	const left, top, row, stockWidth, longest = 240, 30, 26, 240, 1.8
	height := top + row*len(targets())
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="740" height="%d" `, height+10)
	svg.WriteString(`font-family="sans-serif" font-size="13">` + "\n")
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>`)
	fmt.Fprintf(&svg, `<text x="%d" y="18" text-anchor="middle">stock = 1; a black tick is the target</text>`+"\n",
		left+stockWidth)
	for i, t := range targets() {
		y, ratio := top+row*i, r.ratio(t.measure)
		name, _, _ := strings.Cut(t.measure, ", ")
		colour := map[bool]string{true: "#4a90c2", false: "#d9822b"}[t.metBy(ratio)]
		bar, tick := min(ratio, longest)*stockWidth, left+t.ratio*stockWidth
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+14, name)
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="18" fill="%s"/>`, left, y, bar, colour)
		fmt.Fprintf(&svg, `<path d="M%.0f %dv22" stroke="black" stroke-width="2"/>`, tick, y-2)
		fmt.Fprintf(&svg, `<text x="690" y="%d">%.2f</text>`+"\n", y+14, ratio)
	}
	fmt.Fprintf(&svg, `<path d="M%d %dV%d" stroke="grey" stroke-dasharray="3"/>`, left+stockWidth, top-6, height)
	return svg.String() + "\n</svg>\n"
}

// publishComparison only logs the table until both halves of the comparison have had enough runs.
func publishComparison(b *testing.B, fresh results) {
	all := fresh.withEarlier(b)
	for _, t := range targets() {
		if all.runsOf(t.measure) < fewestRuns {
			b.Logf("not published, since %q has under %d runs:\n%s", t.measure, fewestRuns, all.comparison())
			return
		}
	}
	publish(b, "compare", all.comparison())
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
