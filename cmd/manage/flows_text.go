package manage

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"unicode"

	"knarr/internal/admin/flowview"
	"knarr/internal/protocol/flow"
)

type flowColumn struct {
	heading string
	cell    func(*flowview.Row) string
	// width only grows, so that later rows line up with earlier ones.
	width int
}

// flowTable prints its heading once.
type flowTable struct {
	columns []flowColumn
	begun   bool
}

func newFlowTable(by flowview.Grouping) *flowTable {
	t := &flowTable{}
	add := func(heading string, cell func(*flowview.Row) string) {
		t.columns = append(t.columns, flowColumn{heading: heading, cell: cell})
	}
	if by != flowview.ByService {
		add("SOURCE", func(r *flowview.Row) string { return endText(r.Source, r.Protocol) })
		add("DESTINATION", func(r *flowview.Row) string { return endText(r.Destination, r.Protocol) })
	}
	add("SERVICE", func(r *flowview.Row) string { return r.Service })
	add("PROTOCOL", func(r *flowview.Row) string { return r.Protocol.String() })
	if by == flowview.ByConnection {
		add("STATE", func(r *flowview.Row) string { return string(r.State) })
	} else {
		add("CONNECTIONS", func(r *flowview.Row) string { return strconv.Itoa(r.Connections) })
	}
	add("SENT", func(r *flowview.Row) string { return bytesText(r, r.Sent.Bytes) })
	add("RECEIVED", func(r *flowview.Row) string { return bytesText(r, r.Received.Bytes) })
	add("VERDICT", verdictText)
	return t
}

func (t *flowTable) write(out io.Writer, rows []flowview.Row) error {
	var lines [][]string
	addLine := func(cell func(flowColumn) string) {
		line := make([]string, len(t.columns))
		for i, column := range t.columns {
			line[i] = cmp.Or(printable(cell(column)), "-")
			t.columns[i].width = max(column.width, len(line[i]))
		}
		lines = append(lines, line)
	}
	if !t.begun {
		t.begun = true
		addLine(func(column flowColumn) string { return column.heading })
	}
	for i := range rows {
		addLine(func(column flowColumn) string { return column.cell(&rows[i]) })
	}
	var text strings.Builder
	for _, line := range lines {
		last := len(line) - 1
		for i, cell := range line[:last] {
			fmt.Fprintf(&text, "%-*s   ", t.columns[i].width, cell)
		}
		text.WriteString(line[last] + "\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func endText(end flow.End, protocol flow.Protocol) string {
	name := cmp.Or(end.Pod, end.IP.String())
	if end.Node != "" {
		name = "node(" + end.Node + ")"
	}
	if end.Port == 0 || !protocol.HasPorts() {
		return name
	}
	return net.JoinHostPort(name, strconv.Itoa(int(end.Port)))
}

// bytesText is empty for a connection that the kernel does not count.
func bytesText(row *flowview.Row, bytes uint64) string {
	if row.Traffic == (flow.Traffic{}) {
		return ""
	}
	size, unit := float64(bytes), ""
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if size >= 1024 {
			size, unit = size/1024, larger
		}
	}
	if unit == "" {
		return fmt.Sprint(bytes, "B")
	}
	return fmt.Sprintf("%.1f%s", size, unit)
}

func verdictText(row *flowview.Row) string {
	if row.Denial == nil {
		return string(row.Verdict)
	}
	why := cmp.Or(strings.Join(row.Denial.Policies, ", "), row.Denial.Reason)
	return fmt.Sprintf("%s (%s: %s)", row.Verdict, row.Denial.Direction, why)
}

func flowNotes(view flowview.View) (notes []string) {
	for _, note := range view.Warnings {
		notes = append(notes, printable("node "+note.Node+": "+note.Message))
	}
	for _, note := range view.Missing {
		notes = append(notes, printable("the connections of node "+note.Node+" are missing: "+note.Message))
	}
	return notes
}

// printable keeps a node's text from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
