package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/gpuslice/gpuslice/internal/fixture"
)

// run returns what a command line printed, or its error.
func run(t *testing.T, stdin, args string) string {
	var out strings.Builder
	app := newApp()
	app.Reader, app.Writer, app.ErrWriter = strings.NewReader(stdin), &out, &out
	if err := app.RunContext(t.Context(), flagsFirst(app, strings.Fields("gpuslice "+args))); err != nil {
		return "error: " + err.Error()
	}
	return out.String()
}

func read(t *testing.T, name string) string {
	content, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestSimulateShowsWhereWorkloadsLandOnHAMisNodes(t *testing.T) {
	if got := run(t, "", "simulate --nodes testdata/nodes.yaml --pods testdata/pods.yaml --policy binpack --policy spread"); got != read(t, "simulate.txt") {
		t.Errorf("got:\n%s", got)
	}
}

func TestSimulateReadsFilesAsPeopleSaveThem(t *testing.T) {
	for file, nodes := range map[string]string{"pods.yaml": "testdata/nodes.yaml", "pods.csv": "testdata/nodes.csv"} {
		clean, args := read(t, file), "-o json simulate --pods - --nodes "+nodes
		want := run(t, clean, args)
		var results simulationResults
		if err := json.Unmarshal([]byte(want), &results); err != nil || len(results.Results[0].Placements) < 3 {
			t.Fatalf("%v: %s", err, want)
		}
		wide := "\xff\xfe"
		for _, unit := range utf16.Encode([]rune(clean)) {
			wide += string([]byte{byte(unit), byte(unit >> 8)})
		}
		variants := []string{"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), wide, "\n\n" + clean + "\n\n", strings.TrimSpace(clean)}
		if header, rows, _ := strings.Cut(clean, "\n"); file == "pods.csv" {
			variants = append(variants, strings.ReplaceAll(clean, ",", ";"), strings.ReplaceAll(clean, ",", "\t"), "My pods\n"+strings.ToUpper(header)+"\n,,,,,\n"+rows)
		} else {
			variants = append(variants, "---\n---\n# nothing\n---\n"+clean+"---\n")
		}
		for _, variant := range variants {
			if got := run(t, variant, args); got != want {
				t.Errorf("%.60q gives %.200s", variant, got)
			}
		}
	}
}

func TestBadInputNamesThePlaceAndTheFix(t *testing.T) {
	const simulate, header = "simulate --nodes 1x1x1Gi --pods -", "name,cpu_milli,memory_mib,num_gpu,gpu_milli\n"
	for _, c := range [][3]string{
		{header + "a,1,1,1,500\n\nb,1.000,1,1,500\n", simulate, `stdin:4: cpu_milli is "1.000"`},
		{header + "a,1,000,1,1,500\n", simulate, "stdin:2: it has 6 cells"},
		{header + "a,1,1,1,500\na,1,1,1,500\n", simulate, "also at stdin:2"},
		{"name,cpu_milli\n", simulate, "column memory_mib"},
		{"# a\n---\nkind: Pod\nkind: Pod\n", simulate, "line 4"},
		{"kind: Pod\nmetadata: {annotations: {nvidia.com/gpumem: 4096}}", simulate, "put it in quotes"},
		{"kind: Deployment\nmetadata: {name: a}\nspec: {replicas: 2000000000}", simulate, "the limits are"},
		{"kind: Deployment\nmetadata: {name: a}\nspec: {replicas: '3'}", simulate, "spec.replicas has a string"},
		{"kind: Deployment", simulate, "set metadata.name"},
		{"kind: deployment", simulate, "write Deployment"},
		{"hello", simulate, "stdin:1: this is neither"},
		{"", simulate, "has no pods"},
		{header + "a,1,1,1,500\n", simulate + " --demand 130", "pass --seed"},
		{"", "simulate --nodes 1x1x80g --pods -", "write 80Gi"},
		{"", simulate + " --policy tight", "compact, binpack or spread"},
		{"", "status -o yaml", "pass -o json"},
		{"", "status extra", `unexpected argument "extra"`},
		{"", "stauts", "no command"},
		{"", "explain", "name a pod"},
		{"", "scheduler --gpu-memory-factor 0", "pass 1 to"},
		{"", "scheduler --resource-gpumem memory", "with a domain"},
	} {
		if err := fixture.Contains(run(t, c[0], c[1]), "error: ", c[2]); err != nil {
			t.Errorf("%s: %v", c[1], err)
		}
	}
}

func TestOnlyKindsThatMayHavePodsAreReportedAsLeftOut(t *testing.T) {
	got := run(t, "kind: Service\n---\nkind: PyTorchJob\n---\nkind: Pod", "simulate --nodes 1x1x1Gi --pods -")
	if !strings.HasPrefix(got, `stdin:3: the kind "PyTorchJob" is not simulated`) {
		t.Errorf("got %q", got)
	}
}

func TestNamesFromAFileStayText(t *testing.T) {
	got := run(t, `{"kind":"Pod","metadata":{"name":"a\u001b[2J\tb"},"spec":{"containers":[{"name":"c"}]}}`, "simulate --nodes 1x1x1Gi --pods -")
	if !strings.Contains(got, `a\x1b[2J\tb  n1`) {
		t.Errorf("got %q", got)
	}
}

func TestEveryDaemonFlagHasAVariable(t *testing.T) {
	for _, name := range []string{"scheduler", "nri-plugin"} {
		for _, flag := range newApp().Command(name).Flags {
			if want := env(flag.Names()[0])[0]; !strings.Contains(fmt.Sprint(flag), "$"+want) {
				t.Errorf("%s --%s has no %s", name, flag.Names()[0], want)
			}
		}
	}
}
