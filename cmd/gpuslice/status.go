package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuslice/gpuslice/scheduler"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "show each GPU, who holds it, and the largest slice that still fits",
		Flags: append(clientFlags(), outputFlag(), podNamespaceFlag("list only this namespace's holders"), leaseNamespaceFlag()),
		Action: func(c *cli.Context) error {
			client, err := clientFrom(c)
			if err != nil {
				return err
			}
			status, err := scheduler.ReadStatus(c.Context, client, c.String("lease-namespace"))
			if err != nil {
				return err
			}
			for _, node := range status.Nodes {
				for i := range node.GPUs {
					node.GPUs[i].Holders = slices.DeleteFunc(node.GPUs[i].Holders, func(h scheduler.Holder) bool {
						return c.String("namespace") != "" && h.Namespace != c.String("namespace")
					})
				}
			}
			return show(c, status, printStatus)
		},
	}
}

func printStatus(w io.Writer, status scheduler.Status) {
	if len(status.Nodes) == 0 {
		line(w, "No node offers GPUs. Check that the gpuslice plugin runs on the GPU nodes, and run gpuslice doctor there.")
		return
	}
	t := table{{"NODE", "GPU", "MODEL", "MEMORY", "GRANTED", "FREE", "CORES", "SLOTS", "HOLDERS"}}
	var notes []string
	for _, node := range status.Nodes {
		if node.Problem != "" {
			notes = append(notes, fmt.Sprintf("%s takes no new slices: %s", node.Name, node.Problem))
		}
		for _, s := range node.Skipped {
			notes = append(notes, fmt.Sprintf("%s GPU %d is not offered: %s", node.Name, s.Index, s.Reason))
		}
		for _, g := range node.GPUs {
			if g.Unavailable != "" && node.Problem == "" {
				notes = append(notes, fmt.Sprintf("%s GPU %d takes no new slices: %s", node.Name, g.Index, g.Unavailable))
			}
			if g.Foreign > 0 {
				notes = append(notes, fmt.Sprintf("%s GPU %d has %s held by processes with no slice", node.Name, g.Index, g.Foreign))
			}
			addGPU(&t, node.Name, g)
		}
	}
	t.print(w)
	line(w, "")
	for _, note := range notes {
		line(w, "%s", note)
	}
	if l := status.Largest; l != nil {
		line(w, "Largest slice that still fits: %s with up to %d cores, on %s GPU %d", l.Memory, l.Cores, l.Node, l.Index)
	} else {
		line(w, "No further slice fits.")
	}
}

func addGPU(t *table, node string, g scheduler.GPUStatus) {
	cells := []string{
		node, strconv.Itoa(g.Index), g.Model, bar(float64(g.Capacity.Memory-g.Free.Memory) / float64(g.Capacity.Memory)),
		fmt.Sprintf("%s/%s", g.Granted.Memory, g.Capacity.Memory), g.Free.Memory.String(),
		fmt.Sprintf("%d/%d", g.Granted.Cores, g.Capacity.Cores), fmt.Sprintf("%d/%d", g.Granted.Slots, g.Capacity.Slots),
	}
	if len(g.Holders) == 0 {
		t.row(append(cells, "-")...)
	}
	for _, h := range g.Holders {
		t.row(append(cells, fmt.Sprintf("%s/%s/%s (%s)", h.Namespace, h.Pod, h.Container, sliceSize(h.Memory, h.Cores, h.Whole)))...)
		cells = make([]string, len(cells))
	}
}

// bar looks empty only at 0 and full only at 1.
func bar(fraction float64) string {
	const width = 10
	filled := int(fraction * width)
	if fraction > 0 {
		filled = max(filled, 1)
	}
	return "[" + strings.Repeat("#", filled) + strings.Repeat(".", width-filled) + "]"
}
