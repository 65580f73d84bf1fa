package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/text"
)

func outputFlag() cli.Flag {
	return &cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "json, for programs", Action: func(_ *cli.Context, format string) error {
		if format != "json" {
			return fmt.Errorf("-o %q is not a format: pass -o json, or leave it out", format)
		}
		return nil
	}}
}

// show prints a result as JSON or for people.
func show[T any](c *cli.Context, result T, forPeople func(io.Writer, T)) error {
	if c.String("output") != "json" {
		forPeople(c.App.Writer, result)
		return nil
	}
	encoder := json.NewEncoder(c.App.Writer)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// line prints one line. All output for people goes through here or a table, so that nothing
// from a cluster or a file reaches the terminal as anything but text.
func line(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, text.Plain(fmt.Sprintf(format, args...)))
}

type table [][]string

func (t *table) row(cells ...string) { *t = append(*t, cells) }

func (t table) print(w io.Writer) {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, cells := range t {
		for _, cell := range cells {
			fmt.Fprint(columns, text.Plain(cell), "\t")
		}
		fmt.Fprintln(columns)
	}
	_ = columns.Flush() // A Builder can't fail.
	for row := range strings.Lines(out.String()) {
		fmt.Fprintln(w, strings.TrimRight(row, " \n"))
	}
}

func sliceSize(memory api.MiB, cores api.Percent, whole bool) string {
	switch {
	case whole:
		return "whole"
	case cores > 0:
		return fmt.Sprintf("%s, %d cores", memory, cores)
	}
	return memory.String()
}
