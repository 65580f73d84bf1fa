//go:build linux && cgo

package nriplugin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/containerd/nri/pkg/adaptation"
	nri "github.com/containerd/nri/pkg/api"
	nrilog "github.com/containerd/nri/pkg/log"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/cdi"
	"github.com/gpuslice/gpuslice/internal/fixture"
	"github.com/gpuslice/gpuslice/internal/logs"
	"github.com/gpuslice/gpuslice/internal/serve"
)

func TestMain(m *testing.M) {
	nrilog.Set(logs.NRI{})
	slog.SetLogLoggerLevel(slog.LevelError)
	m.Run()
}

// node joins our hooks to NRI's own runtime side, over a real socket.
type node struct {
	testing.TB
	*adaptation.Adaptation
	hooks      *hooks
	pods       []*nri.PodSandbox
	containers []*nri.Container
	missed     chan []holding
}

const testSpec = `{"cdiVersion":"0.5.0","kind":"gpuslice.io/gpu","containerEdits":{"env":["NVIDIA_VISIBLE_DEVICES=void"]},
"devices":[{"name":"GPU-a","containerEdits":{"deviceNodes":[{"path":"/dev/nvidia7","type":"c","major":120,"minor":7}]}}]}`

func newNode(t testing.TB, version string) *node {
	dir := t.TempDir()
	config := &Config{Injection: InjectAuto, Host: Host{
		NodeName: "n", Root: dir, StateDir: dir, NRISocket: filepath.Join(dir, "s"), Limiter: BuiltinLimiter, Parser: api.DefaultParser(),
	}}
	n := &node{TB: t, missed: make(chan []holding, 1)}
	n.must(errors.Join(os.WriteFile(cdi.Path(dir), []byte(testSpec), 0o644), config.store().Install(cdi.Path(dir))))
	spec, err := cdi.Read(dir)
	n.must(err)
	n.hooks = &hooks{
		config: config, metrics: newMetrics(serve.NewRegistry(), &plugin{config: config}), resized: loadResized(config.Host),
		boundPod: func(types.UID) *corev1.Pod { return nil }, overfilled: func(holding) {}, synced: func(missed []holding) { n.missed <- missed },
	}
	n.hooks.setGPUs([]api.GPU{{UUID: "GPU-a", Physical: 1000, Memory: 1000, Slots: 1000}}, spec, true, nil)
	n.Adaptation, err = adaptation.New("containerd", version, func(ctx context.Context, sync adaptation.SyncCB) error {
		_, err := sync(ctx, n.pods, n.containers)
		return err
	}, func(context.Context, []*nri.ContainerUpdate) ([]*nri.ContainerUpdate, error) { return nil, nil },
		adaptation.WithSocketPath(config.NRISocket), adaptation.WithPluginPath(filepath.Join(dir, "none")), adaptation.WithPluginConfigPath(dir))
	n.must(err)
	n.must(n.Start())
	t.Cleanup(n.Stop)
	return n
}

func (n *node) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

// connect returns the containers that the plugin finds without their grants.
func (n *node) connect() []holding {
	go serveNRI(n.Context(), n.hooks.config.NRISocket, n.hooks) //nolint:errcheck // It ends with the test.
	missed := <-n.missed
	n.BlockPluginSync().Unblock() // The runtime lists the plugin once it is done with it.
	return missed
}

func granted(name string, slice api.Slice) (*nri.PodSandbox, *nri.Container) {
	slice.UUID = "GPU-a"
	grant := api.Grant{PodUID: types.UID(name), Node: "n", Containers: map[string][]api.Slice{"main": {slice}}}
	return &nri.PodSandbox{Id: name, Name: name, Uid: name, Annotations: map[string]string{api.GrantAnnotation: grant.Encode()}},
		&nri.Container{Id: name + "-main", PodSandboxId: name, Name: "main"}
}

func (n *node) create(name string, slice api.Slice) (*nri.ContainerAdjustment, error) {
	pod, c := granted(name, slice)
	response, err := n.CreateContainer(n.Context(), &nri.CreateContainerRequest{Pod: pod, Container: c})
	return response.GetAdjust(), err
}

func (n *node) stop(name string) {
	pod, c := granted(name, api.Slice{})
	_, err := n.StopContainer(n.Context(), &nri.StopContainerRequest{Pod: pod, Container: c})
	n.must(err)
}

func (n *node) refuses(name string, slice api.Slice, want string) {
	n.Helper()
	_, err := n.create(name, slice)
	n.must(fixture.Contains(fmt.Sprint(err), want))
}

func TestARuntimeThatDropsCDIRequestsGetsTheEditsThemselves(t *testing.T) {
	for version, want := range map[string][2]int{"v2.0.5": {0, 1}, "v2.1.0": {1, 0}, "2.4.2+unknown": {1, 0}, "unknown": {0, 1}} {
		n := newNode(t, version)
		n.connect()
		adjust, err := n.create("p", api.Slice{Memory: 100})
		n.must(err)
		n.must(fixture.Equal(version+": CDI requests and devices", [2]int{len(adjust.GetCDIDevices()), len(adjust.GetLinux().GetDevices())}, want))
	}
}

func TestAContainerIsRefusedUntilThereIsRoom(t *testing.T) {
	n := newNode(t, "2.4.2")
	n.connect()
	_, err := n.create("stopping", api.Slice{Memory: 600, Cores: 60})
	n.must(err)
	n.refuses("memory", api.Slice{Memory: 401}, "would overfill GPU-a")
	n.refuses("cores", api.Slice{Memory: 1, Cores: 41}, "would overfill")
	n.refuses("whole", api.Slice{Memory: 1000, Cores: 100, Whole: true}, "would overfill")
	n.refuses("huge", api.Slice{Memory: 1001}, "larger than GPU-a")
	n.stop("stopping")
	_, err = n.create("memory", api.Slice{Memory: 401})
	n.must(err)
}

func TestHundredsOfContainersGiveTheSameLedgerAtAReconnect(t *testing.T) {
	n := newNode(t, "2.4.2")
	for i := range 501 {
		pod, c := granted(fmt.Sprint("p", i), api.Slice{Memory: 1})
		if i > 0 {
			c.Annotations = map[string]string{appliedAnnotation: pod.Annotations[api.GrantAnnotation]}
		}
		n.pods, n.containers = append(n.pods, pod), append(n.containers, c)
	}
	missed := n.connect()
	n.must(fixture.Equal("missed", fmt.Sprint(len(missed), " ", missed[0].id), "1 p0-main"))
	n.refuses("over", api.Slice{Memory: 501}, "hold 500Mi")
	n.must(fixture.Contains(fmt.Sprint(n.StartContainer(t.Context(), &nri.StartContainerRequest{Pod: n.pods[0], Container: n.containers[0]})), "made without its grant"))
}

// idle is a plugin that does nothing, for the cost of NRI itself.
type idle struct{ *hooks }

func (idle) CreateContainer(context.Context, *nri.PodSandbox, *nri.Container) (*nri.ContainerAdjustment, []*nri.ContainerUpdate, error) {
	return nil, nil, nil
}

func (idle) ValidateContainerAdjustment(context.Context, *nri.ValidateContainerAdjustmentRequest) error {
	return nil
}

// BenchmarkCreateContainer times the runtime's whole call, with the limiter's files and the
// validation, beside 500 live containers. An idle plugin takes turns with ours.
func BenchmarkCreateContainer(b *testing.B) {
	ours, bare := newNode(b, "2.4.2"), newNode(b, "2.4.2")
	ours.connect()
	go serveNRI(b.Context(), bare.hooks.config.NRISocket, idle{bare.hooks}) //nolint:errcheck // It ends with the benchmark.
	<-bare.missed
	for i := range 500 {
		_, err := ours.create(fmt.Sprint("live", i), api.Slice{Memory: 1})
		ours.must(err)
	}
	times := map[*node][]time.Duration{}
	for b.Loop() {
		ours.hooks.config.store().Restock() // The monitor does so after each start.
		for _, n := range []*node{bare, ours} {
			start := time.Now()
			_, err := n.create("p", api.Slice{Memory: 1})
			times[n] = append(times[n], time.Since(start))
			n.stop("p")
			n.must(errors.Join(err, n.hooks.config.store().Remove("p-main")))
		}
	}
	p99 := func(n *node) float64 {
		slices.Sort(times[n])
		return float64(times[n][len(times[n])*99/100].Microseconds())
	}
	b.ReportMetric(p99(ours), "µs-p99")
	b.ReportMetric(p99(bare), "µs-p99-idle")
	b.ReportMetric(p99(ours)/p99(bare), "times-idle")

	status, err := os.ReadFile("/proc/self/status")
	ours.must(err)
	peak, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	b.ReportMetric(peak/1024, "MiB-peak")
}
