// Command packing runs the experiment of Weng et al. (USENIX ATC 2023) on Alibaba's
// cluster-trace-gpu-v2023 through gpuslice simulate, and checks compact against its targets.
package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/gpuslice/gpuslice/scheduler"
)

type bench struct {
	gpuslice, trace, only string
	firstSeed, seeds      int
	missed                int
}

// mean is one policy's results, averaged over the seeds.
type mean struct {
	curve   [131]float64
	refused float64
}

func (m mean) String() string { return fmt.Sprintf("%.2f / %.2f", m.curve[100], m.curve[130]) }

func main() {
	var b bench
	flag.StringVar(&b.gpuslice, "gpuslice", "bin/gpuslice", "the program")
	flag.StringVar(&b.trace, "trace", "", "the directory of the trace's CSV files")
	flag.StringVar(&b.only, "only", "traces,small,finishing,shared", "the parts to run")
	flag.IntVar(&b.firstSeed, "first-seed", 1001, "the first seed; compact's constants were chosen on seeds below 100")
	flag.IntVar(&b.seeds, "seeds", 10, "how many seeds")
	chart := flag.String("chart", "", "an SVG file to write")
	flag.Parse()
	log.SetFlags(0)

	fmt.Printf("Percent of GPU allocated at 100%% / 130%% demand, as the mean of seeds %d to %d\n", b.firstSeed, b.firstSeed+b.seeds-1)
	for part := range strings.SplitSeq(b.only, ",") {
		switch part {
		case "traces":
			b.traces(*chart)
		case "small":
			b.smallClusters()
		case "finishing":
			b.finishingPods()
		case "shared":
			m := b.run("default", 1, "130", "compact,binpack", "--least-allocated")
			b.report(m[0].curve[100] > m[1].curve[100] && m[0].curve[130] > m[1].curve[130], "CPU pods by least-allocated: compact %s, binpack %s", m[0], m[1])
		}
	}
	if b.missed > 0 {
		log.Fatalf("%d targets missed", b.missed)
	}
}

func (b *bench) traces(chart string) {
	for _, t := range []struct {
		name         string
		bestFit, fgd [2]float64 // As published.
	}{
		{"default", [2]float64{92.86, 93.08}, [2]float64{95.23, 95.39}},
		{"gpushare100", [2]float64{84.62, 85.01}, [2]float64{86.64, 86.90}},
		{"multigpu50", [2]float64{95.62, 95.74}, [2]float64{97.09, 97.18}},
		{"gpuspec33", [2]float64{80.39, 93.09}, [2]float64{87.84, 94.55}},
	} {
		m := b.run(t.name, 1, "130", "compact,binpack,bestfit")
		b.report(m[0].curve[100] > t.fgd[0] && m[0].curve[130] > t.fgd[1], "%s: compact %s, published FGD %.2f / %.2f, binpack %s", t.name, m[0], t.fgd[0], t.fgd[1], m[1])
		b.report(math.Abs(m[2].curve[100]-t.bestFit[0]) <= 0.3 && math.Abs(m[2].curve[130]-t.bestFit[1]) <= 0.3,
			"%s, control: bestfit %s, published %.2f / %.2f", t.name, m[2], t.bestFit[0], t.bestFit[1])
		if t.name != "default" {
			continue
		}
		b.report(m[0].curve[130] >= 95.9, "default: compact reaches 95.9")
		if chart != "" {
			if err := os.WriteFile(chart, drawChart([]string{"compact", "binpack", "bestfit"}, m), 0o644); err != nil {
				log.Fatal(err)
			}
		}
	}
}

func (b *bench) smallClusters() {
	for _, every := range []int{40, 150} {
		m := b.run("default", every, "130", "compact,bestfit")
		b.report(m[0].curve[100] >= m[1].curve[100] && m[0].curve[130] >= m[1].curve[130], "every %dth node: compact %s, bestfit %s", every, m[0], m[1])
	}
}

func (b *bench) finishingPods() {
	for _, load := range []string{"90", "95", "100"} {
		m := b.run("default", 1, load, "compact,binpack", "--turnover=2")
		b.report(m[0].refused <= m[1].refused, "pods that finish, at %s%% load: compact refuses %.2f%% of demand, binpack %.2f%%", load, m[0].refused, m[1].refused)
	}
}

func (b *bench) report(met bool, format string, args ...any) {
	verdict := "ok    "
	if !met {
		verdict, b.missed = "MISSED", b.missed+1
	}
	fmt.Println(verdict, fmt.Sprintf(format, args...))
}

// run simulates one trace on every so many of its nodes.
func (b *bench) run(trace string, every int, demand, policies string, flags ...string) []mean {
	content, err := os.ReadFile(filepath.Join(b.trace, "openb_node_list_gpu_node.csv"))
	if err != nil {
		log.Fatalf("%v: pass the directory of cluster-trace-gpu-v2023's CSV files", err)
	}
	var nodes []byte
	for i, line := range bytes.SplitAfter(content, []byte("\n")) {
		if i == 0 || (i-1)%every == 0 {
			nodes = append(nodes, line...)
		}
	}
	outputs := make([]struct{ Results []scheduler.Outcome }, b.seeds)
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for i := range outputs {
		group.Go(func() error {
			cmd := exec.Command(b.gpuslice, append([]string{
				"simulate", "--nodes=-", "--pods=" + filepath.Join(b.trace, "openb_pod_list_"+trace+".csv"),
				fmt.Sprint("--seed=", b.firstSeed+i), "--demand=" + demand, "--policy=" + policies, "-o", "json",
			}, flags...)...)
			cmd.Stdin, cmd.Stderr = bytes.NewReader(nodes), os.Stderr
			output, err := cmd.Output()
			if err != nil {
				return err
			}
			return json.Unmarshal(output, &outputs[i])
		})
	}
	if err := group.Wait(); err != nil {
		log.Fatal(err)
	}
	means := make([]mean, len(outputs[0].Results))
	for _, output := range outputs {
		for i, r := range output.Results {
			means[i].refused += r.RefusedPercent / float64(b.seeds)
			for at := range means[i].curve {
				means[i].curve[at] += r.Curve[min(at, len(r.Curve)-1)] / float64(b.seeds)
			}
		}
	}
	return means
}
