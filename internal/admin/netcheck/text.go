package netcheck

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"knarr/internal/protocol/wire"
)

// maxNamedColumns is where columns get numbers, to keep the grid on a screen.
const maxNamedColumns = 4

// WriteText prints a grid for each family, and then the problems.
func (r *Report) WriteText(out io.Writer) error {
	var text strings.Builder
	shown := slices.DeleteFunc(families(), func(family Family) bool {
		return !slices.ContainsFunc(r.Paths, func(path PathReport) bool { return path.Family == family })
	})
	if len(shown) == 0 {
		shown = []Family{""}
	}
	for _, family := range shown {
		r.writeGrid(&text, family)
	}
	if len(r.Nodes) > 1 {
		text.WriteString("Pods on a row's node send to pods on a column's. " +
			"A number is the path MTU; ? was not measured.\n")
	}
	if len(r.Nodes) < r.ClusterNodes {
		fmt.Fprintf(&text, "Checked %d of %d nodes. Name up to %d to choose them.\n",
			len(r.Nodes), r.ClusterNodes, MaxNodes)
	}
	for _, found := range r.Problems {
		fmt.Fprintf(&text, "\n%s\n  where: %s\n  cure:  %s\n", found.Cause, found.where(), found.Cure)
	}
	if len(r.Problems) == 0 {
		text.WriteString("No problems found.\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (r *Report) writeGrid(text *strings.Builder, family Family) {
	paths := map[Route]wire.Path{}
	for _, path := range r.Paths {
		paths[path.Route] = path.Path
	}
	heading := []string{strings.TrimSpace(string(family) + " FROM \\ TO")}
	var rows []string
	for i, from := range r.Nodes {
		column, row := from.Name, []string{from.Name}
		if len(r.Nodes) > maxNamedColumns {
			column, row[0] = strconv.Itoa(i+1), fmt.Sprintf("%2d %s", i+1, from.Name)
		}
		heading = append(heading, column)
		for _, to := range r.Nodes {
			switch path, measured := paths[Route{from.Name, to.Name, family}]; {
			case from.Name == to.Name:
				row = append(row, "-")
			case !measured:
				row = append(row, "?")
			default:
				row = append(row, pathCell(path))
			}
		}
		rows = append(rows, strings.Join(append(row, dnsCell(from)), "\t"))
	}
	grid := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(grid, "%s\tDNS\n%s\n\n", strings.Join(heading, "\t"), strings.Join(rows, "\n"))
	grid.Flush()
}

func pathCell(path wire.Path) string {
	switch {
	case !path.TCP && !path.UDP:
		return "FAIL"
	case !path.TCP:
		return "NO-TCP"
	case !path.UDP:
		return "NO-UDP"
	case path.MTU < path.AssumedMTU:
		return fmt.Sprintf("%d!", path.MTU)
	}
	return strconv.Itoa(path.MTU)
}

func dnsCell(n NodeReport) string {
	if !n.Probed {
		return "?"
	}
	if _, failed := failedLookup(n.DNS); failed {
		return "FAIL"
	}
	return "ok"
}

// where lists the nodes, or the routes by their destination.
func (p Problem) where() string {
	if len(p.Routes) == 0 {
		return strings.Join(p.Nodes, ", ")
	}
	var destinations []string
	sources := map[string][]string{}
	for _, route := range p.Routes {
		destination := fmt.Sprintf("%s (%s)", route.To, route.Family)
		if sources[destination] == nil {
			destinations = append(destinations, destination)
		}
		sources[destination] = append(sources[destination], route.From)
	}
	for i, destination := range destinations {
		destinations[i] = fmt.Sprintf("into %s from %s", destination, strings.Join(sources[destination], ", "))
	}
	return strings.Join(destinations, "\n         ")
}
