//go:build cluster

package cluster

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/gpuslice/gpuslice/internal/fixture"
)

const benchNodes, benchPods = 1000, 2000

// figures are one contender's, on a control plane of its own.
type figures struct {
	// rate is with 10 clients creating the pods, and drain with all of them there beforehand.
	rate, drain, cpuPerPod, peakMiB, writesPerPod float64
}

func (w *world) parallel(count, workers int, do func(int) error) {
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	w.Must(group.Wait())
}

func benchWorld(b *testing.B) *world {
	w := setup(b)
	w.parallel(benchNodes, 10, func(i int) error {
		node := Node(fmt.Sprintf("n%04d", i), 8, 81920)
		node.Status.Allocatable["nvidia.com/gpumem"] = Resources("gpumem=655360")["nvidia.com/gpumem"]
		_, err := w.Client.CoreV1().Nodes().Create(context.Background(), node, metav1.CreateOptions{})
		return err
	})
	return w
}

func (w *world) createPods(prefix, schedulerName, limits string, count int) {
	w.parallel(count, 10, func(i int) error {
		_, err := w.TryCreate(Pod(fmt.Sprint(prefix, i), "", Limits(limits), Labels("batch="+prefix), func(p *corev1.Pod) { p.Spec.SchedulerName = schedulerName }))
		return err
	})
}

const slice = "gpumem=4096 cpu=100m memory=128Mi"

// timeBindings calls start, and returns when the first and the last of a batch were bound.
func (w *world) timeBindings(batch string, start func()) (first, last time.Time) {
	var starting sync.WaitGroup
	defer starting.Wait()
	// The API server ends a watch that falls behind. The next one begins with the pods that exist.
	for bound := map[string]bool{}; len(bound) < benchPods; start = func() {} {
		watch, err := w.Client.CoreV1().Pods(w.Namespace).Watch(context.Background(), metav1.ListOptions{ResourceVersion: "0", FieldSelector: "spec.nodeName!=", LabelSelector: "batch=" + batch})
		w.Must(err)
		starting.Go(start)
		for event := range watch.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				bound[pod.Name], last = true, time.Now()
				first = cmp.Or(first, last)
			}
			if len(bound) == benchPods {
				watch.Stop()
			}
		}
	}
	return first, last
}

func (w *world) rate(batch, schedulerName string) float64 {
	start := time.Now()
	_, last := w.timeBindings(batch, func() { w.createPods(batch, schedulerName, slice, benchPods) })
	return benchPods / last.Sub(start).Seconds()
}

func (w *world) drain(schedulerName string, start func()) float64 {
	w.createPods("backlog", schedulerName, slice, benchPods)
	first, last := w.timeBindings("backlog", start)
	return benchPods / last.Sub(first).Seconds()
}

// writes counts the API server's requests that change pods' subresources or events.
func (w *world) writes() (sum float64) {
	text, err := w.Client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(context.Background())
	w.Must(err)
	for _, m := range regexp.MustCompile(`(?m)^apiserver_request_total\{.*(?:resource="events"|resource="pods".*subresource="\w+").*verb="(?:POST|PATCH|PUT)".* (\S+)$`).FindAllSubmatch(text, -1) {
		n, _ := strconv.ParseFloat(string(m[1]), 64)
		sum += n
	}
	return sum
}

func (w *world) quietWrites() float64 {
	for before := -1.0; ; time.Sleep(time.Second) {
		now := w.writes()
		if now == before {
			return now
		}
		before = now
	}
}

// usage returns a process's CPU seconds and peak memory.
func (w *world) usage(p *process) (cpu, peakMiB float64) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Process.Pid))
	w.Must(err)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	w.Must(err)
	number := func(text string) float64 { n, _ := strconv.ParseFloat(text, 64); return n }
	fields := strings.Fields(string(stat))
	return (number(fields[13]) + number(fields[14])) / 100, number(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1])) / 1024
}

func (w *world) measure(name string, start func() *process) (f figures) {
	p := start()
	w.createPods("warm", name, slice, 1)
	w.Bound("warm0")
	writes := w.quietWrites()
	cpu, _ := w.usage(p)
	f.rate = w.rate("live", name)
	f.writesPerPod = (w.quietWrites() - writes) / benchPods
	f.cpuPerPod, f.peakMiB = w.usage(p)
	f.cpuPerPod = (f.cpuPerPod - cpu) / benchPods * 1000
	p.stop(syscall.SIGTERM)
	f.drain = w.drain(name, func() { start() })
	return f
}

func BenchmarkAgainstKubeScheduler(b *testing.B) {
	var ours, theirs, bare figures
	var crowded, writesPerWaiting float64
	b.Run("gpuslice", func(b *testing.B) {
		w := benchWorld(b)
		ours = w.measure("gpuslice", func() *process { return w.scheduler() })
	})
	b.Run("kube-scheduler", func(b *testing.B) {
		w := benchWorld(b)
		theirs = w.measure(corev1.DefaultSchedulerName, func() *process { return w.run(w.plane.KubeScheduler()...) })
	})
	b.Run("bare", func(b *testing.B) {
		w := benchWorld(b)
		bare.drain = w.drain("nobody", func() {
			w.parallel(benchPods, 16, func(i int) error {
				binding := &corev1.Binding{ObjectMeta: named(fmt.Sprint("backlog", i)), Target: corev1.ObjectReference{Name: fmt.Sprintf("n%04d", i%benchNodes)}}
				return w.Client.CoreV1().Pods(w.Namespace).Bind(context.Background(), binding, metav1.CreateOptions{})
			})
		})
	})
	b.Run("crowded", func(b *testing.B) {
		w := benchWorld(b)
		w.scheduler()
		w.createPods("huge", "gpuslice", "gpumem=100000", 10000)
		w.quietWrites()
		crowded = w.rate("live", "gpuslice")
		writesPerWaiting = (w.quietWrites() - benchPods*ours.writesPerPod) / 10000
	})
	fmt.Printf("\n%d nodes of 8 GPUs, %d pods       gpuslice  kube-scheduler  ratio  target\n", benchNodes, benchPods)
	row := func(what string, a, b float64, target string) {
		fmt.Printf("%-36s %9.2f %15.2f %6.2f  %s\n", what, a, b, a/b, target)
	}
	row("pods bound per second", ours.rate, theirs.rate, "at least 1.3")
	row("CPU per pod, ms", ours.cpuPerPod, theirs.cpuPerPod, "at most 0.25")
	row("peak memory, MiB", ours.peakMiB, theirs.peakMiB, "below 1")
	row("API writes per pod", ours.writesPerPod, theirs.writesPerPod, "2 writes")
	row("draining a backlog, per second", ours.drain, theirs.drain, "")
	row("  against bare Bindings", ours.drain, bare.drain, "at least 0.5")
	row("beside 10,000 that can't fit; alone", crowded, ours.rate, "about 1")
	fmt.Printf("API writes for each of those: %.2f\n\n", writesPerWaiting)
}

func BenchmarkTakeover(b *testing.B) {
	w := setup(b)
	w.addNodes(Node("a", 8, 81920))
	leader := w.scheduler()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		w.settle()
		standby := w.scheduler()
		time.Sleep(2 * time.Second)
		start := time.Now()
		leader.stop(signal)
		w.Bound(w.Create(signal.String(), tenth).Name)
		b.ReportMetric(time.Since(start).Seconds(), "s-after-"+signal.String())
		leader = standby
	}
}
